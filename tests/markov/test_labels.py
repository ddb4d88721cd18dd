import re

import numpy as np
import pytest

from dicewatch import HMM, MarkovChain, MarkovError, StreamingDecoder
from tests.markov.oracles import CASINO, tables

CODES = [0, 2, 1, 3, 4, 0, 2, 1, 0, 3] + [5] * 9
PATH = CASINO.viterbi(CODES).path
WORDS = ["one", "two", "three", "four", "five", "nan"]


def labelled(states=None, symbols=None):
    return HMM(CASINO.start, CASINO.transition, CASINO.emission, states=states, symbols=symbols)


def spelt(codes, labels):
    entries = [labels[code] for code in codes]
    return "".join(entries) if isinstance(labels, str) else entries


def plain(sequence):
    return sequence.tolist() if isinstance(sequence, np.ndarray) else sequence


@pytest.mark.parametrize(
    ("states", "symbols"),
    [
        ("FL", "123456"),
        ("公🎲", "⚀⚁⚂⚃⚄\0"),
        (["F", "L"], ["1", "2", "3", "4", "5", "6"]),
        (["fair", "loaded"], WORDS),
        (range(1, 3), range(1, 7)),
        ([1, 0], [-2, -1, 0, 1, 2, 3]),
        ([7, 3], [5, 4, 3, 2, 1, 0]),
    ],
)
def test_labels_go_in_and_come_out(states, symbols, tmp_path):
    labelled(states, symbols).save(tmp_path / "model.toml")
    for model in (labelled(states, symbols), HMM.load(tmp_path / "model.toml")):
        rolls, path = spelt(CODES, symbols), spelt(PATH, states)
        for given in (rolls, list(rolls), np.array(list(rolls), object)):
            assert plain(model.viterbi(given).path) == path
            assert [*map(plain, model.viterbi_many(given).paths)] == [path]
            assert [*map(plain, model.viterbi_many([given, [], given]).paths)] == [path, path[:0], path]
        assert model.log_joint(rolls, path) == CASINO.log_joint(CODES, PATH)
        for gap in (None, np.nan):
            assert model.log_likelihood_many([gap, *rolls]) == CASINO.log_likelihood([None, *CODES])
            assert model.log_likelihood_many([[gap, *rolls]]) == CASINO.log_likelihood([None, *CODES])

        decoder = StreamingDecoder(model)
        assert plain(decoder.feed(rolls)) + plain(decoder.finish()) == path
        drawn = CASINO.sample(50, seed=1)
        assert [*map(plain, model.sample(50, seed=1))] == [
            spelt(drawn.symbols, symbols),
            spelt(drawn.path, states),
        ]
        assert plain(model.chain.sample(50, seed=1)) == spelt(drawn.path, states)

        supervised = HMM.fit_supervised(rolls, path, states, symbols)
        np.testing.assert_array_equal(tables(supervised), tables(HMM.fit_supervised(CODES, PATH, 2, 6)))
        for fitted in (
            supervised,
            model.fit(rolls).model,
            HMM.fit_random(rolls, states, symbols, starts=1).model,
        ):
            assert (fitted.states, fitted.symbols) == (model.states, model.symbols)
        assert MarkovChain.fit(path, states).path_probability(path) == MarkovChain.fit(
            PATH, 2
        ).path_probability(PATH)


def test_the_path_that_is_labelled_visits_both_states():
    assert set(PATH) == {0, 1}


def test_a_list_of_strings_is_many_sequences_unless_each_is_a_label():
    model = labelled(symbols="123456")
    assert model.log_likelihood_many(["6", "1"]).tolist() == [model.log_likelihood("61")]
    assert model.log_likelihood_many(["6", "16"]).tolist() == [*map(model.log_likelihood, ["6", "16"])]
    assert len(model.log_likelihood_many(np.array(["66", "16"]))) == 2
    assert MarkovChain.blocks("TAC", "ACGT", order=2).tolist() == [12, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: labelled(symbols="123456").viterbi("16é"), "symbols[2] is 'é', not one of '123456'"),
        (lambda: labelled(symbols="123456").viterbi([1, 2]), "symbols[0] is 1, not one of '123456'"),
        (lambda: labelled(symbols="123456").fit(["12", "107"]), "sequences[1][1] is '0'"),
        (
            lambda: labelled(symbols=range(1, 7)).viterbi(np.uint8([1, 0])),
            "symbols[1] is 0, not a whole number from 1 to 6",
        ),
        (lambda: labelled(symbols=WORDS).viterbi("one"), "labels are single characters"),
        (lambda: labelled(symbols=WORDS).viterbi([["one"], ["two"]]), "symbols[0] is ['one']"),
        (lambda: labelled(symbols=WORDS).fit([["one"], ["two"]]), "is a column"),
        (lambda: labelled(symbols=WORDS).fit(["one", "tow"]), "sequences[0][1] is 'tow', not one of ('one',"),
        (lambda: labelled("FLX"), "states has 3 labels for 2 states"),
        (lambda: labelled("FF"), "states has a label twice"),
        (lambda: labelled({"fair", "loaded"}), "states is a set"),
        (lambda: labelled({"fair": 1, "loaded": 0}), "states is a dict"),
        (lambda: labelled(["fair", None]), "all strings or all whole numbers"),
        (
            lambda: HMM([1, 0], np.eye(2), np.eye(2), symbols="HT").viterbi("HT"),
            "symbols[1] is 'T', which no state",
        ),
    ],
)
def test_errors_name_the_label(call, message):
    with pytest.raises(MarkovError, match=re.escape(message)):
        call()
