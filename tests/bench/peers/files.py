"""What a data scientist would write for `scan` and `fit`: polars to read and regroup, hmmlearn to decode.

python tests/bench/peers/files.py scan|fit FILE
"""

import sys

import numpy as np
import polars as pl
from hmmlearn.hmm import CategoricalHMM

GAP_MS = 600_000
TRANSITION = np.array([[0.95, 0.05], [0.05, 0.95]])
EMISSION = np.array([[1 / 6] * 6, [0.1] * 5 + [0.5]])
SCHEMA = {"table_id": pl.Categorical, "gambler_id": pl.Categorical, "face": pl.UInt8, "ts": pl.Int64}


def read_visits(path):
    """The rolls by gambler and time, and the row at which each visit starts."""
    if path.endswith(".parquet"):
        rows = pl.scan_parquet(path).cast(SCHEMA)
    else:
        rows = (pl.scan_csv if path.endswith(".csv") else pl.scan_ndjson)(path, schema=SCHEMA)
    rolls = rows.select("gambler_id", "face", "ts").collect()
    if not rolls["ts"].is_sorted():
        rolls = rolls.sort("ts", maintain_order=True)
    # Grouping keeps each group's order, and is faster than a sort.
    rolls = rolls.group_by("gambler_id").agg("face", "ts").explode("face", "ts")
    begins = (pl.col("gambler_id") != pl.col("gambler_id").shift()) | (pl.col("ts").diff() > GAP_MS)
    return rolls, np.flatnonzero(rolls.select(begins.fill_null(True)).to_series().to_numpy())


def model(**options):
    hmm = CategoricalHMM(2, n_features=6, init_params="", params="t", implementation="scaling", **options)
    hmm.startprob_, hmm.transmat_, hmm.emissionprob_ = np.array([0.95, 0.05]), TRANSITION.copy(), EMISSION
    return hmm


def main(command, path):
    rolls, starts = read_visits(path)
    symbols = (rolls["face"].to_numpy() - 1)[:, None]
    lengths = np.diff(starts, append=len(symbols))
    if command == "fit":
        hmm = model(transmat_prior=1 + 200 * TRANSITION, n_iter=100, tol=0.5).fit(symbols, lengths)
        print(f"transition = {hmm.transmat_.tolist()}")
        return
    loaded = model().predict(symbols, lengths).astype(bool)
    joined = np.append(False, loaded[:-1]) & loaded
    joined[starts] = False
    first, last = np.flatnonzero(loaded & ~joined), np.flatnonzero(loaded & ~np.append(joined[1:], False))
    visit_starts = starts[starts.searchsorted(first, "right") - 1]
    segments = {
        "gambler_id": rolls["gambler_id"].gather(first),
        "first_roll": first - visit_starts,
        "last_roll": last - visit_starts,
        "start": rolls["ts"].gather(first),
        "end": rolls["ts"].gather(last),
    }
    sys.stdout.write(pl.DataFrame(segments).write_ndjson())


if __name__ == "__main__":
    main(*sys.argv[1:])
