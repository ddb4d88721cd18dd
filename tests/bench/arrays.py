"""The library's calls on arrays, beside hmmlearn (log and scaling) and librosa, in CPU time.

Every peer is checked and timed on at most 50,000 symbols of a case. Only the fastest one, and any within
a quarter of it, is then checked and timed on the whole: hmmlearn's log mode takes minutes on ten million.
Where hmmlearn lacks a call, its peer is what a user of hmmlearn would write in its place: see NOTES.
"""

import logging
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import librosa
import numpy as np
from hmmlearn.hmm import CategoricalHMM

from dicewatch import HMM, MarkovChain
from tests.bench.timing import markdown_table, median_seconds, rounds_from_arguments
from tests.markov.oracles import as_hmmlearn, tables

TRIAL_SYMBOLS = 50_000
MAIN_CALLS = ("viterbi", "log_likelihood", "posteriors", "fit")  # the others get a shorter long sequence
NOTES = """
`fit` is one iteration; `fit_random` is two starts of one iteration, whose random models differ from the peer's.
A tenth of the gapped symbols are missing; for hmmlearn they are one more symbol, as likely in every state.
`filter` races `score`, which runs the same recursion and keeps no rows. Viterbi training races `decode` and
NumPy's `bincount`."""


class Case(NamedTuple):
    """`peers` maps names to calls. `comparable` turns anyone's answer into numbers that must agree."""

    ours: Callable
    peers: dict[str, Callable]
    comparable: Callable = np.asarray


def sticky_model(n_states):
    generator = np.random.default_rng(n_states)
    transition = 0.9 * np.eye(n_states) + 0.1 * generator.dirichlet(np.ones(n_states), n_states)
    return HMM(generator.dirichlet(np.ones(n_states)), transition, generator.dirichlet([3] * 6, n_states))


def on_rows(model, call, rows):
    # A list of separate arrays, so that joining them counts against us.
    if len(rows) == 1:
        return partial(getattr(model, call), rows[0])
    return partial(getattr(model, f"{call}_many", None) or getattr(model, call), list(rows))


def on_column(model, rows, call, modes=("log", "scaling"), **options):
    """`call(peer, column, lengths)` in each of hmmlearn's modes."""
    column, lengths = rows.reshape(-1, 1), [rows.shape[1]] * len(rows) if len(rows) > 1 else None
    return {
        f"hmmlearn {mode}": partial(call, as_hmmlearn(model, implementation=mode, **options), column, lengths)
        for mode in modes
    }


def worth_of_paths(model, rows):
    """Paths may tie, so compare what each is worth."""

    def comparable(answer):
        paths = np.reshape(answer[0], rows.shape)
        worth = model.chain.log_likelihood(paths) + model.log_conditional(rows.ravel(), paths.ravel())
        return np.array([worth, np.sum(answer[1])])

    return comparable


def with_librosa(model, emission, rows):
    def viterbi():
        frames = emission.T[rows if len(rows) > 1 else rows[0]].swapaxes(-1, -2)
        return librosa.sequence.viterbi(frames, model.transition, p_init=model.start, return_logp=True)

    return {"librosa": viterbi}


def viterbi(model, rows):
    # hmmlearn has only one Viterbi, and librosa has nothing else.
    peers = on_column(model, rows, lambda peer, *data: peer.decode(*data)[::-1], ["log"])
    peers |= with_librosa(model, model.emission, rows)
    return Case(on_rows(model, "viterbi", rows), peers, worth_of_paths(model, rows))


def viterbi_with_gaps(model, rows):
    missing = np.random.default_rng(0).random(rows.shape) < 0.1
    gapped, filled = np.where(missing, np.nan, rows), np.where(missing, model.n_symbols, rows)
    emission = np.column_stack([model.emission, np.ones(model.n_states)])

    def decode(peer, *data):
        log_probability, path = peer.decode(*data)
        return path, log_probability + rows.size * np.log(2)

    peers = on_column(HMM(model.start, model.transition, emission / 2), filled, decode, ["log"])
    peers |= with_librosa(model, emission, filled)
    return Case(on_rows(model, "viterbi", gapped), peers, worth_of_paths(model, gapped))


def log_likelihood(model, rows):
    return Case(on_rows(model, "log_likelihood", rows), on_column(model, rows, CategoricalHMM.score), np.sum)


def posteriors(model, rows):
    return Case(
        on_rows(model, "posteriors", rows),
        on_column(model, rows, CategoricalHMM.predict_proba),
        lambda answer: np.reshape(answer, (-1, model.n_states))[:: max(1, rows.size // 100_000)].copy(),
    )


def filtering(model, rows):
    def log_likelihood_of(answer):
        if np.isscalar(answer):
            return answer
        ahead = np.reshape(answer, (*rows.shape, -1))[:, :-1] @ (model.transition @ model.emission)
        firsts = (model.start @ model.emission)[rows[:, 0]]
        return np.log(firsts).sum() + np.log(np.take_along_axis(ahead, rows[:, 1:, None], axis=2)).sum()

    return Case(
        on_rows(model, "filter", rows), on_column(model, rows, CategoricalHMM.score), log_likelihood_of
    )


def next_symbol(model, rows):
    def from_last_posterior(peer, *data):
        return peer.predict_proba(*data)[-1] @ peer.transmat_ @ peer.emissionprob_

    return Case(on_rows(model, "next_symbol", rows), on_column(model, rows, from_last_posterior))


def bic(model, rows):
    return Case(on_rows(model, "bic", rows), on_column(model, rows, CategoricalHMM.bic))


def fit(model, rows, prior=0):
    def refit(peer, *data):
        peer.startprob_, peer.transmat_, peer.emissionprob_ = model.start, model.transition, model.emission
        return peer.fit(*data)

    ours = on_rows(model, "fit", rows)
    priors = {f"{table}_prior": prior + 1 for table in ("startprob", "transmat", "emissionprob")}
    return Case(
        lambda: ours(iterations=1, prior=prior).model,
        on_column(model, rows, refit, n_iter=1, **priors),
        tables,
    )


def viterbi_training(model, rows):
    n_states, ours = model.n_states, on_rows(model, "fit", rows)

    def decode_and_count(peer, column, lengths):
        log_probability, path = peer.decode(column, lengths)
        paths = path.reshape(rows.shape)
        steps, emitted = paths[:, :-1] * n_states + paths[:, 1:], path * model.n_symbols + column[:, 0]
        counts = [np.bincount(entries.ravel()) for entries in (paths[:, 0], steps, emitted)]
        return counts, log_probability

    # Paths may tie, and their counts then differ, so compare what they are worth.
    peers = on_column(model, rows, decode_and_count, ["log"])
    return Case(lambda: ours(iterations=1, method="viterbi"), peers, lambda answer: np.sum(answer[1]))


def fit_random(model, rows):
    def two_starts(peer, *data):
        options = {"n_features": model.n_symbols, "n_iter": 1, "implementation": peer.implementation}
        fits = [CategoricalHMM(model.n_states, random_state=seed, **options).fit(*data) for seed in (0, 1)]
        return max(fits, key=lambda fitted: fitted.monitor_.history[-1])

    ours = partial(HMM.fit_random, list(rows), model.n_states, model.n_symbols, starts=2, iterations=1)
    return Case(lambda: ours().model, on_column(model, rows, two_starts), lambda answer: tables(answer).shape)


def fit_supervised(model, rows):
    paths = model.viterbi_many(rows).paths
    return Case(partial(HMM.fit_supervised, list(rows), paths, model.n_states, model.n_symbols), {}, tables)


def score_orders(model, rows):
    return Case(partial(MarkovChain.score_orders, list(rows), model.n_symbols, 3), {})


CASES = {
    "viterbi": viterbi,
    "viterbi, gaps": viterbi_with_gaps,
    "log_likelihood": log_likelihood,
    "posteriors": posteriors,
    "filter": filtering,
    "next_symbol": next_symbol,
    "bic": bic,
    "fit": fit,
    "fit, prior": partial(fit, prior=1),
    "fit, Viterbi": viterbi_training,
    "fit_random": fit_random,
    "fit_supervised": fit_supervised,
    "score_orders": score_orders,
}


def checked(call, model, rows, names=None):
    """The contenders, ours first, once each has given our answer."""
    ours, peers, comparable = CASES[call](model, rows)
    others = {name: run for name, run in peers.items() if not names or name in names}
    expected = comparable(ours())
    for name, run in others.items():
        np.testing.assert_allclose(comparable(run()), expected, 1e-8, 1e-8, err_msg=name)
    return {"dicewatch": ours} | others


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
    own, peer = seconds.pop("dicewatch"), min(seconds, key=seconds.get, default=None)
    if peer is None:
        return f"{own * 1000:,.3f}", "none", "", ""
    return f"{own * 1000:,.3f}", peer, f"{seconds[peer] * 1000:,.3f}", f"{seconds[peer] / own:.1f}x"


def main():
    rounds = rounds_from_arguments(__doc__)
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)  # 300 symbols are too few for 16 states, it warns
    lines = []
    for n_states in (2, 4, 16):
        model = sticky_model(n_states)
        symbols = model.sample(10_000_000, seed=0).symbols
        for call in CASES:
            longest = 500_000 if rounds == 1 else 10_000_000 if call in MAIN_CALLS else 1_000_000
            for count, length in ((1, 300), (1, longest), (10_000, 30)):
                if count == 1 or call != "next_symbol":
                    rows = symbols[: count * length].reshape(count, length)
                    lines.append(
                        (call, n_states, f"{count:,} x {length:,}", *race(call, model, rows, rounds))
                    )
    header = ("call", "states", "sequences x symbols", "dicewatch, ms", "fastest peer", "peer, ms", "ratio")
    print(markdown_table(header, sorted(lines, key=lambda line: list(CASES).index(line[0]))))
    print(NOTES)


if __name__ == "__main__":
    main()
