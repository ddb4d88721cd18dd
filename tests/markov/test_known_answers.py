from fractions import Fraction

import numpy as np
import pytest

from dicewatch import HMM, MarkovChain, MarkovError, StreamingDecoder
from tests.markov.oracles import shared_data


def known(kind):
    cases = [case for case in shared_data("known_answers.json")["vectors"] if case["kind"] == kind]
    assert cases
    return {case["name"]: case for case in cases}


def check_hmm(model, case):
    symbols = case["observations"]
    path, log_probability = model.viterbi(symbols)
    found = {
        "viterbi_path": path,
        "viterbi_prob": np.exp(log_probability),
        "viterbi_logprob": log_probability,
        "loglik": model.log_likelihood(symbols),
        "posteriors": model.posteriors(symbols),
    }
    for name, expected in case["expected"].items():
        np.testing.assert_allclose(found[name], expected, 0, case["abs_tolerance"], err_msg=case["name"])


def test_hidden_models():
    for name, case in known("hmm").items():
        if name != "non_ergodic":
            check_hmm(HMM(case["start"], case["transition"], case["emission"]), case)


def test_a_row_of_zeros_is_refused_and_works_once_absorbing():
    case = known("hmm")["non_ergodic"]
    with pytest.raises(MarkovError, match=r"transition\[1\] sums to 0, not 1"):
        HMM(case["start"], case["transition"], case["emission"])
    absorbing = HMM(case["start"], [case["transition"][0], [0, 1]], case["emission"])
    check_hmm(absorbing, case)


def test_fitted_chains():
    for name, case in known("transition_fit").items():
        chain = MarkovChain.fit(
            case["states"], case["n_states"], prior=np.array(case.get("dirichlet", 1)) - 1
        )
        expected = case["expected"]["transition"]
        np.testing.assert_allclose(chain.transition, expected, 0, case["abs_tolerance"], err_msg=name)


def test_three_state_example():
    chain = MarkovChain([0.2, 0.5, 0.3], [[0.1, 0.2, 0.7], [0.6, 0, 0.4], [0, 0.7, 0.3]])
    assert chain.step(3)[0] == pytest.approx([0.319, 0.278, 0.403])
    assert chain.path_probability([1, 2, 2, 1, 0], given_first=True) == pytest.approx(0.0504)
    assert chain.path_probability([1, 2, 2, 1, 0]) == pytest.approx(0.0252)


def test_durbins_casino_offline_and_streaming():
    data = shared_data("durbin.json")
    emission = [[float(Fraction(entry)) for entry in row] for row in data["model"]["emission"]]
    model = HMM(data["model"]["start"], data["model"]["transition"], emission)
    symbols = [int(face) - 1 for face in data["rolls"]]
    decoder = StreamingDecoder(model)
    assert len(symbols) == 300
    for path in (model.viterbi(symbols).path, [*decoder.feed(symbols), *decoder.finish()]):
        assert "".join("FL"[state] for state in path) == data["viterbi"]
