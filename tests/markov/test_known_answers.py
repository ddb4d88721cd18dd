import json
from operator import itemgetter

import numpy as np
import pytest

from dicewatch import HMM, MarkovChain, MarkovError, StreamingDecoder
from tests.markov.oracles import known_cases, known_casinos


@pytest.mark.parametrize("case", known_cases("hmm"), ids=itemgetter("name"))
def test_hidden_models(case):
    transition, symbols = np.array(case["transition"], float), case["observations"]
    # Some write a state that is never left as a row of zeros.
    for state in np.flatnonzero(~transition.any(axis=1)):
        with pytest.raises(MarkovError, match=rf"transition\[{state}\] sums to 0, not 1"):
            HMM(case["start"], transition, case["emission"])
        transition[state, state] = 1
    model = HMM(case["start"], transition, case["emission"])
    path, log_probability = model.viterbi(symbols)
    found = {
        "viterbi_path": path,
        "viterbi_prob": np.exp(log_probability),
        "viterbi_logprob": log_probability,
        "loglik": model.log_likelihood(symbols),
        "posteriors": model.posteriors(symbols),
    }
    for name, expected in case["expected"].items():
        np.testing.assert_allclose(found[name], expected, 0, case["abs_tolerance"], err_msg=name)


@pytest.mark.parametrize("case", known_cases("transition_fit"), ids=itemgetter("name"))
def test_fitted_chains(case):
    chain = MarkovChain.fit(case["states"], case["n_states"], prior=np.array(case.get("dirichlet", 1)) - 1)
    np.testing.assert_allclose(chain.transition, case["expected"]["transition"], 0, case["abs_tolerance"])


def test_three_state_example():
    chain = MarkovChain([0.2, 0.5, 0.3], [[0.1, 0.2, 0.7], [0.6, 0, 0.4], [0, 0.7, 0.3]])
    assert chain.step(3)[0] == pytest.approx([0.319, 0.278, 0.403])
    assert chain.path_probability([1, 2, 2, 1, 0], given_first=True) == pytest.approx(0.0504)
    assert chain.path_probability([1, 2, 2, 1, 0]) == pytest.approx(0.0252)


@pytest.mark.parametrize("casino", known_casinos())
def test_a_casino_offline_and_streaming(casino, tmp_path):
    (tmp_path / "casino.json").write_text(json.dumps(casino["model"] | {"states": "FL", "symbols": "123456"}))
    model = HMM.load(tmp_path / "casino.json")
    decoder = StreamingDecoder(model)
    assert model.viterbi(casino["rolls"]).path == casino["viterbi"]
    assert decoder.feed(casino["rolls"]) + decoder.finish() == casino["viterbi"]
