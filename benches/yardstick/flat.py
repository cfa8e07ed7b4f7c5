#!/usr/bin/env python3
"""Runs flat.c on Canelé, and prints each cost at one size and at ten times that size.

Figures are medians, and the two sizes take turns. A ratio of 1 is a flat cost; 10 is one that grows with the size.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import markdown
from field import HERE, require_quiet_machine
from jobs import installed_tree, positive, run_job

# mode -> size, as text -> the figure in each round
Samples = dict[str, dict[str, list[float]]]


class Cost(NamedTuple):
    title: str
    unit: str
    size: int
    ranks: int | None  # None where the size is the number of ranks


COSTS = {
    "receives": Cost("per message, by pending receives", "ns", 4_000, 2),
    "wildcards": Cost("per message, by pending receives with wildcards", "ns", 4_000, 2),
    "commit": Cost("per block committed, by blocks", "ns", 1_000_000, 1),
    "memory": Cost("per rank in memory (PSS), by ranks", "KiB", 16, None),
    "start": Cost("per rank to start and end, by ranks", "µs", 16, None),
}


class Growth(NamedTuple):
    cost: Cost
    sizes: str
    small: float
    large: float

    @property
    def ratio(self) -> float:
        return self.large / self.small


def figures(tree: Path, program: str, mode: str, sizes: list[int]) -> list[float]:
    def job(ranks: int, *arguments: int) -> list[float]:
        began = time.perf_counter()
        output, _ = run_job([f"{tree}/bin/mpiexec", "-n", str(ranks), program, mode, *map(str, arguments)])
        if mode == "start":
            return [1e6 * (time.perf_counter() - began) / ranks]
        return [float(line.split()[1]) for line in output.splitlines()]

    if ranks := COSTS[mode].ranks:
        return job(ranks, *sizes)
    return [figure for size in sizes for figure in job(size)]


def measure(tree: Path, rounds: int) -> Samples:
    samples: Samples = {}
    with tempfile.TemporaryDirectory() as scratch:
        program = f"{scratch}/flat"
        run_job([f"{tree}/bin/mpicc", "-O2", "-Wall", "-Wextra", "-Werror", f"{HERE}/flat.c", "-o", program])
        for mode, cost in COSTS.items():
            sizes = [cost.size, 10 * cost.size] * rounds
            for size, figure in zip(sizes, figures(tree, program, mode, sizes), strict=True):
                samples.setdefault(mode, {}).setdefault(str(size), []).append(figure)
    return samples


def medians(samples: Samples) -> list[Growth]:
    return [
        Growth(COSTS[mode], " and ".join(f"{int(size):,}" for size in sizes), *map(median, sizes.values()))
        for mode, sizes in samples.items()
    ]


def summary(growths: list[Growth]) -> str:
    rows = [
        [f"Cost {g.cost.title}", g.sizes, *(f"{x:,.1f} {g.cost.unit}" for x in (g.small, g.large)), f"{g.ratio:.2f}"]
        for g in growths
    ]
    return markdown.table(["What", "Sizes", "Small", "Large", "Ratio"], rows, (2, 3, 4))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ours", type=installed_tree, required=True, metavar="TREE", help="where Canelé is installed")
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--json", type=Path, help="also write every round's figures here")
    args = parser.parse_args()

    require_quiet_machine()
    samples = measure(args.ours, args.rounds)
    print(summary(medians(samples)))
    if args.json:
        args.json.write_text(json.dumps(samples))


if __name__ == "__main__":
    main()
