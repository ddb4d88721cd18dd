"""What the benchmarks share: contenders run in turns, medians, and a Markdown table."""

import argparse
import statistics
import time


def rounds_from_arguments(description):
    """1 with --quick, else 5."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="one round, to see that it works")
    return 1 if parser.parse_args().quick else 5


def medians_in_turns(contenders, rounds):
    """`contenders` maps names to calls that each return their own measurement. Returns each one's median."""
    figures = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            figures[name].append(measure())
    return {name: statistics.median(values) for name, values in figures.items()}


def median_seconds(contenders, rounds, repeats=1, clock=time.perf_counter):
    """Median seconds of one call of each contender. A turn makes `repeats` calls."""

    def timed(call):
        def measure():
            began = clock()
            for _ in range(repeats):
                call()
            return (clock() - began) / repeats

        return measure

    return medians_in_turns({name: timed(call) for name, call in contenders.items()}, rounds)


def markdown_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
