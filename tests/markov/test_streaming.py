import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicewatch import HMM, ImpossibleSequenceError, StreamingDecoder
from dicewatch.markov.fixed_lag import flush, new_slots, push
from dicewatch.markov.viterbi import log_tables, new_workspace
from tests.markov.oracles import (
    CASINO,
    ROOT,
    as_hmmlearn,
    every_path,
    fixed_lag_by_whole_paths,
    random_model,
)

sizes = pytest.mark.parametrize("n_states", [2, 3, 4, 5])


def decode(decoder, *pieces):
    return np.concatenate([*map(decoder.feed, pieces), decoder.finish()])


@sizes
@pytest.mark.parametrize("zeros", [0, 0.5])
def test_is_viterbi_while_the_lag_does_not_bind(n_states, zeros):
    for seed in range(25):
        model = random_model(seed, n_states, zeros)
        decoder = StreamingDecoder(model, lag=500)
        symbols = model.sample(500, seed).symbols
        paths, logs = every_path(model, symbols[:5])
        assert decode(decoder, symbols[:5]).tolist() in paths[logs > logs.max() - 1e-9].tolist()
        best, _ = as_hmmlearn(model).decode(symbols[:, None])
        assert model.log_joint(symbols, decode(decoder, symbols)) == pytest.approx(best, rel=1e-12)
        assert decoder.forced == 0


@sizes
@pytest.mark.parametrize("lag", [0, 1, 2, 5, 20])
def test_decides_what_and_when_a_decoder_of_whole_paths_does(n_states, lag):
    for seed in range(20):
        # No symbol comes twice, or two orders of the same steps would tie and rounding would choose.
        model = random_model(seed, n_states, zeros=seed % 2 * 0.6, emission_zeros=0, n_symbols=80)
        expected, forced = fixed_lag_by_whole_paths(model, range(80), lag)
        decoder = StreamingDecoder(model, lag)
        found = [decoder.feed([symbol]).tolist() for symbol in range(80)]
        assert [*found, decoder.finish().tolist()] == expected
        assert decoder.forced == forced


@sizes
@pytest.mark.parametrize("lag", [0, 1, 3])
def test_a_binding_lag_is_kept_and_the_path_stays_possible(n_states, lag):
    forced = 0
    for seed in range(20):
        model = random_model(seed, n_states, zeros=0.6, emission_zeros=0)
        decoder, path = StreamingDecoder(model, lag), []
        symbols = np.random.default_rng(seed).integers(4, size=150)
        for fed, symbol in enumerate(symbols, 1):
            path.extend(decoder.feed([symbol]))
            assert fed - len(path) == decoder.pending <= lag
        assert model.log_joint(symbols, [*path, *decoder.finish()]) > -np.inf
        assert decoder.restarts == 0
        forced += decoder.forced
    assert forced > 0


def test_lag_64_agrees_with_offline_viterbi():
    symbols = CASINO.sample(5_000_000, seed=0).symbols
    _, offline = as_hmmlearn(CASINO).decode(symbols[:, None])
    np.testing.assert_array_equal(decode(StreamingDecoder(CASINO, 512), symbols), offline)
    assert (decode(StreamingDecoder(CASINO, 64), symbols) == offline).mean() >= 0.9997


def test_a_hundred_million_symbols_lose_no_precision_and_add_no_memory():
    # Symbol 2 favours state 1 by 2e-10, far less than a score of -1e8 could hold. Symbol 3 forgets the past.
    emission = [[0.3, 0.1, 0.25, 0.35], [0.1, 0.65 - 5e-11, 0.25 + 5e-11, 0]]
    model = HMM([0.5, 0.5], [[0.5, 0.5], [0.5, 0.5]], emission)
    piece, decoder = np.tile(np.arange(4, dtype=np.uint8), 250_000), StreamingDecoder(model, restart=True)
    first = decoder.feed(piece)
    assert first[:4].tolist() == [0, 1, 1, 0]
    tracemalloc.start()
    try:
        for _ in range(99):
            assert np.array_equal(decoder.feed(piece), first)
        assert tracemalloc.get_traced_memory()[0] < 100_000
    finally:
        tracemalloc.stop()


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, 999), st.integers(0, 9), st.lists(st.lists(st.integers(0, 3), max_size=20)))
def test_any_split_gives_the_same_states(seed, lag, pieces):
    model = random_model(seed, 3, zeros=0.4)
    split, whole = (StreamingDecoder(model, lag, restart=True) for _ in range(2))
    symbols = [symbol for piece in pieces for symbol in piece]
    path = decode(whole, symbols)
    assert decode(split, *pieces).tolist() == path.tolist()
    assert (len(path), split.forced, split.restarts) == (len(symbols), whole.forced, whole.restarts)


def test_more_states_than_a_byte_holds():
    model = random_model(0, 260, n_symbols=50)
    path = model.viterbi(range(50)).path
    np.testing.assert_array_equal(decode(StreamingDecoder(model), range(50)), path)
    last_only = HMM(np.eye(260)[-1], np.eye(260), model.emission)
    assert decode(StreamingDecoder(last_only), [0, 1]).tolist() == [259, 259]


ONE_WAY = HMM([1, 0], [[0.5, 0.5], [0, 1]], [[1, 0, 0], [0, 1, 0]])


def test_an_impossible_symbol_is_refused_and_nothing_is_taken():
    decoder = StreamingDecoder(ONE_WAY)
    assert decoder.feed([0]).tolist() == [0]
    with pytest.raises(ImpossibleSequenceError, match=r"symbols\[2\] is 0"):
        decoder.feed([1, 1, 0, 2])
    assert decode(decoder, [0, 1]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("symbols", "path"), [([0, 1, 0, 1], [0, 1, 0, 1]), ([1, 1], [1, 1]), ([0, 2, 0], [0, 0, 0])]
)
def test_a_restart_goes_on_past_an_impossible_symbol(symbols, path):
    decoder = StreamingDecoder(ONE_WAY, restart=True)
    assert decode(decoder, symbols).tolist() == path
    assert decoder.restarts == 1


def interleaved_paths():
    """Three chains in turns, moved to fresh arrays at every symbol."""
    model = random_model(7, 3, zeros=0.4)
    tables, slots = log_tables(model.start, model.transition, model.emission), new_slots(3, 3, lag=4)
    symbols = np.random.default_rng(0).integers(4, size=600, dtype=np.uint8)
    decided, paths = np.empty(5, np.uint8), [[], [], []]
    for at, symbol in enumerate(symbols):
        slots = slots._make(array.copy() for array in slots)
        count, _, _ = push(3, tables, slots, new_workspace(3), at % 3, symbol, decided)
        paths[at % 3] += decided[:count].tolist()
    for slot, path in enumerate(paths):
        path += decided[: flush(3, slots, new_workspace(3), slot, decided)].tolist()
    return model, symbols, paths


def test_slots_are_independent_and_hold_all_the_state():
    model, symbols, paths = interleaved_paths()
    for slot, path in enumerate(paths):
        assert path == decode(StreamingDecoder(model, 4, restart=True), symbols[slot::3]).tolist()


def test_the_kernels_give_the_same_without_numba():
    script = (
        "import sys, dicewatch.compiling; dicewatch.compiling.interpret()\n"
        "from tests.markov.test_streaming import interleaved_paths\n"
        "print(interleaved_paths()[2], 'numba' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert printed.strip() == f"{interleaved_paths()[2]} False"
