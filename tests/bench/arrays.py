"""The library's calls on arrays, beside hmmlearn (log and scaling) and librosa, in CPU time.

Every peer is checked and timed on at most 50,000 symbols of a case. Only the fastest one, and any within
a quarter of it, is then checked and timed on the whole: hmmlearn's log mode takes minutes on ten million.
"""

import logging
import time
import timeit

import librosa
import numpy as np

from dicewatch import HMM
from tests.bench.timing import markdown_table, median_seconds, rounds_from_arguments
from tests.markov.oracles import as_hmmlearn

TRIAL_SYMBOLS = 50_000
CALLS = ("viterbi", "log_likelihood", "posteriors", "fit")


def sticky_model(n_states):
    generator = np.random.default_rng(n_states)
    transition = 0.9 * np.eye(n_states) + 0.1 * generator.dirichlet(np.ones(n_states), n_states)
    return HMM(generator.dirichlet(np.ones(n_states)), transition, generator.dirichlet([3] * 6, n_states))


def ours(call, model, rows):
    # A list of separate arrays, so that joining them counts against us.
    many, symbols = len(rows) > 1, list(rows) if len(rows) > 1 else rows[0]
    if call == "fit":
        return lambda: model.fit(symbols, iterations=1).model
    method = getattr(model, f"{call}_many" if many else call)
    return lambda: method(symbols)


def peers(call, model, rows):
    column, lengths = rows.reshape(-1, 1), [rows.shape[1]] * len(rows) if len(rows) > 1 else None

    def hmmlearn(implementation):
        peer = as_hmmlearn(model, implementation=implementation, n_iter=1)

        def fit():
            peer.startprob_, peer.transmat_, peer.emissionprob_ = (
                model.start,
                model.transition,
                model.emission,
            )
            return peer.fit(column, lengths)

        return {
            "viterbi": lambda: peer.decode(column, lengths)[::-1],
            "log_likelihood": lambda: peer.score(column, lengths),
            "posteriors": lambda: peer.predict_proba(column, lengths),
            "fit": fit,
        }[call]

    def with_librosa():
        frames = model.emission.T[rows if len(rows) > 1 else rows[0]].swapaxes(-1, -2)
        return librosa.sequence.viterbi(frames, model.transition, p_init=model.start, return_logp=True)

    if call == "viterbi":  # hmmlearn has only one Viterbi, and librosa has nothing else
        return {"hmmlearn": hmmlearn("log"), "librosa": with_librosa}
    return {"hmmlearn log": hmmlearn("log"), "hmmlearn scaling": hmmlearn("scaling")}


def comparable(call, model, rows, answer):
    if call == "viterbi":  # paths may tie, so compare what each is worth
        paths, log_probabilities = np.reshape(answer[0], rows.shape), answer[1]
        worth = model.chain.log_likelihood(paths) + model.log_conditional(rows.ravel(), paths.ravel())
        return np.array([worth, np.sum(log_probabilities)])
    if call == "log_likelihood":
        return np.sum(answer)
    if call == "posteriors":
        return np.reshape(answer, (-1, model.n_states))[:: max(1, rows.size // 100_000)].copy()
    if isinstance(answer, HMM):
        return np.column_stack([answer.start, answer.transition, answer.emission])
    return np.column_stack([answer.startprob_, answer.transmat_, answer.emissionprob_])


def checked(call, model, rows, names=None):
    """The contenders, ours first, once each has given our answer."""
    others = {name: run for name, run in peers(call, model, rows).items() if not names or name in names}
    contenders = {"dicewatch": ours(call, model, rows)}
    expected = comparable(call, model, rows, contenders["dicewatch"]())
    for name, run in others.items():
        np.testing.assert_allclose(comparable(call, model, rows, run()), expected, 1e-8, 1e-8, err_msg=name)
    return contenders | others


def race(call, model, rows, rounds):
    trial = checked(call, model, rows[: max(1, TRIAL_SYMBOLS // rows.shape[1]), :TRIAL_SYMBOLS])
    del trial["dicewatch"]
    best = {
        name: min(timeit.repeat(run, timer=time.process_time, number=1, repeat=2))
        for name, run in trial.items()
    }
    finalists = [
        name for name in best if best[name] <= 1.25 * min(best.values()) or rows.size <= TRIAL_SYMBOLS
    ]
    repeats = max(1, 30_000 // rows.size)
    seconds = median_seconds(checked(call, model, rows, finalists), rounds, repeats, time.process_time)
    own, peer = seconds.pop("dicewatch"), min(seconds, key=seconds.get)
    return f"{own * 1000:,.3f}", peer, f"{seconds[peer] * 1000:,.3f}", f"{seconds[peer] / own:.1f}x"


def main():
    rounds = rounds_from_arguments(__doc__)
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)  # 300 symbols are too few for 16 states, it warns
    lines = []
    for n_states in (2, 4, 16):
        model = sticky_model(n_states)
        for shape in ((1, 300), (1, 10_000_000 if rounds > 1 else 500_000), (10_000, 30)):
            rows = model.sample(shape[0] * shape[1], seed=0).symbols.reshape(shape)
            size = f"{shape[0]:,} x {shape[1]:,}"
            lines += [(call, n_states, size, *race(call, model, rows, rounds)) for call in CALLS]
    header = ("call", "states", "sequences x symbols", "dicewatch, ms", "fastest peer", "peer, ms", "ratio")
    print(markdown_table(header, sorted(lines, key=lambda line: CALLS.index(line[0]))))
    print("\n`fit` is one iteration of Baum-Welch.")


if __name__ == "__main__":
    main()
