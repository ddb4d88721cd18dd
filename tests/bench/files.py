"""`dicewatch scan` and `fit` beside a polars + hmmlearn script, as whole processes."""

import compileall
import json
import subprocess
import sys
import tempfile
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import dicewatch
from tests.bench.timing import markdown_table, median_seconds, rounds_from_arguments

SMALL, TENTH, LARGE = 1_000, 2_000_000, 20_000_000
KINDS = ("csv", "jsonl", "parquet")
PEER = Path(__file__).parent / "peers" / "files.py"
# For `fit` everybody swaps, at the configured rates: the one floor on which hmmlearn's pooled EM has our
# answer, and the one on which it needs the fewest steps.
SWAPPERS = {"scan": 0.02, "fit": 1.0}


def write_floor(folder, command, rows):
    """Gamblers of 2,000 rolls each, interleaved in time order. Returns a file of each kind."""
    random = np.random.default_rng(rows)
    gamblers = max(rows // 2000, 2)
    turns = rows // gamblers
    loaded = np.logical_xor.accumulate(random.random((turns, gamblers), np.float32) < 0.05)
    loaded[:, max(round(gamblers * SWAPPERS[command]), 1) :] = False
    faces = random.integers(1, 7, loaded.shape, np.uint8)
    faces[loaded & (random.random(loaded.shape, np.float32) < 0.4)] = 6
    who = random.permuted(np.tile(np.arange(gamblers), (turns, 1)), axis=1)
    floor = pl.LazyFrame({"who": who.ravel(), "face": np.take_along_axis(faces, who, 1).ravel()}).select(
        table_id=pl.format("T{}", pl.col("who") % 100),
        gambler_id=pl.format("g-{}", "who"),
        face="face",
        ts=1_798_906_841_000 + pl.int_range(pl.len()),
    )
    paths = {kind: Path(folder, f"{rows}.{kind}") for kind in KINDS}
    floor.sink_csv(paths["csv"])
    floor.sink_ndjson(paths["jsonl"])
    floor.sink_parquet(paths["parquet"])
    return paths


def ours(command, path):
    flags = ["--json"] if command == "scan" else []
    return output_of("-m", "dicewatch", command, path, *flags)


def peer(command, path):
    return output_of(PEER, command, path)


def output_of(*words):
    return subprocess.run([sys.executable, *words], check=True, capture_output=True, text=True).stdout


def check_same_answer(command, path):
    texts = ours(command, path), peer(command, path)
    if command == "fit":
        found, expected = (np.array(tomllib.loads(text)["transition"]) for text in texts)
        # The peer stops early, and on 1,000 rows the likelihood is flat.
        np.testing.assert_allclose(found, expected, atol=0.02 if path.stem == str(SMALL) else 0.001)
        return
    found, expected = (
        {
            (item["gambler_id"], item["first_roll"], item["last_roll"])
            for item in map(json.loads, text.splitlines())
            if item.get("type", "segment") == "segment" and item.get("status", "closed") == "closed"
        }
        for text in texts
    )
    # At the default lag, a forced decision now and then moves a segment's end.
    assert len(found & expected) >= 0.99 * len(found | expected) > 0, (len(found), len(expected))


def main():
    rounds = rounds_from_arguments(__doc__)
    compileall.compile_dir(Path(dicewatch.__file__).parent, quiet=1)  # as an install does, and the peer's did
    rows = []
    for command in ("scan", "fit"):
        with tempfile.TemporaryDirectory() as folder:
            paths = {size: write_floor(folder, command, size) for size in (SMALL, TENTH, LARGE)}
            for kind in KINDS:
                for size in (SMALL, TENTH):
                    check_same_answer(command, paths[size][kind])
                contenders = {
                    (run, size): partial(run, command, paths[size][kind])
                    for run, size in [
                        (ours, SMALL),
                        (peer, SMALL),
                        (ours, TENTH),
                        (ours, LARGE),
                        (peer, LARGE),
                    ]
                }
                seconds = median_seconds(contenders, rounds)
                for size in (SMALL, LARGE):
                    mine, theirs = seconds[ours, size], seconds[peer, size]
                    growth = f"{mine / seconds[ours, TENTH]:.1f}x" if size == LARGE else ""
                    figures = f"{mine:.2f}", f"{theirs:.2f}", f"{theirs / mine:.1f}x"
                    rows.append([command, kind, f"{size:,}", *figures, growth])
    header = [
        "command",
        "format",
        "rows",
        "dicewatch, s",
        "polars + hmmlearn, s",
        "ratio",
        "against a tenth the rows",
    ]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
