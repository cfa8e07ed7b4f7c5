#!/usr/bin/env python3
"""Runs Intel's IMB-MPI1, the one binary, on Intel MPI and on Canelé in turn, with two ranks.

Times are the slower rank's, in microseconds, and the median of the rounds. "Speedup" is Intel MPI's
time over Canelé's. IMB prints hundredths of a microsecond, so the shortest times are coarse.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import markdown
from field import OURS, contenders, install_peers, require_quiet_machine
from jobs import installed_tree, positive, run_job

BENCHMARKS = ["PingPong", "Sendrecv", "Exchange", "Allreduce", "Alltoall", "Bcast", "Barrier"]
RANKS = 2
RESOLUTION = 0.01

# benchmark -> bytes, as text -> library -> the time in each round
Samples = dict[str, dict[str, dict[str, list[float]]]]


class Point(NamedTuple):
    benchmark: str
    size: int
    ours: float
    intel: float

    @property
    def speedup(self) -> float:
        return self.intel / self.ours

    @property
    def label(self) -> str:
        return "no data" if self.benchmark == "Barrier" else markdown.size(self.size)


def parse(output: str) -> dict[tuple[str, str], float]:
    """Returns (benchmark, bytes) -> time. A time that IMB rounds to 0 counts as its last digit."""
    times = {}
    benchmark, columns = "", []
    for words in filter(None, map(str.split, output.splitlines())):
        if words[:2] == ["#", "Benchmarking"]:
            benchmark = words[2]
        elif "#repetitions" in words:
            columns = words
        elif words[0].isdecimal() and len(words) == len(columns):
            row = dict(zip(columns, words))
            times[benchmark, row.get("#bytes", "0")] = max(float(row.get("t_max[usec]") or row["t[usec]"]), RESOLUTION)
    return times


def measure(peers: Path, tree: Path, arguments: list[str], rounds: int) -> Samples:
    intel = next(each for each in contenders(peers, None, "shm", RANKS) if each.name == "intel")
    program = ["-n", str(RANKS), f"{peers}/impi/bin/IMB-MPI1", *arguments]
    turns = [(OURS, [f"{tree}/bin/canele", "run", "-v"], {}), (intel.name, intel.launcher, intel.env)]
    samples: Samples = {}
    for _ in range(rounds):
        for name, launcher, env in turns:
            output, errors = run_job(launcher + program, env)
            # With -v, Canelé's MPI_Init announces each rank.
            announced = sum(f"canele: rank {rank}: strategy" in errors for rank in range(RANKS))
            if announced != (RANKS if name == OURS else 0):
                sys.exit(f"{announced} of {RANKS} ranks were on Canelé in the run for {name}; check LD_PRELOAD")
            if not (times := parse(output)):
                sys.exit(f"IMB-MPI1 printed no time on {name}:\n{output[-1000:]}")
            for (benchmark, size), time in times.items():
                samples.setdefault(benchmark, {}).setdefault(size, {}).setdefault(name, []).append(time)
        turns.reverse()
    return samples


def medians(samples: Samples) -> list[Point]:
    points = []
    for benchmark, sizes in samples.items():
        for size, times in sizes.items():
            if len(times) < 2:
                sys.exit(f"{benchmark} has a time for {size} bytes only from {', '.join(times)}; run it again")
            points.append(Point(benchmark, int(size), median(times[OURS]), median(times["intel"])))
    return points


def details(points: list[Point]) -> str:
    rows = [[p.benchmark, p.label, f"{p.ours:,.2f}", f"{p.intel:,.2f}", f"{p.speedup:.2f}"] for p in points]
    return markdown.table(["Benchmark", "Size", "Canelé, µs", "Intel MPI, µs", "Speedup"], rows, range(1, 5))


def summary(points: list[Point]) -> str:
    def row(name: str, group: list[Point], behind: str) -> list[str]:
        return [name, str(len(group)), f"{geometric_mean(p.speedup for p in group):.2f}", behind]

    rows = []
    for benchmark in dict.fromkeys(p.benchmark for p in points):
        group = [p for p in points if p.benchmark == benchmark]
        rows.append(row(benchmark, group, ", ".join(f"{p.label} ({p.speedup:.2f})" for p in group if p.speedup < 1)))
    rows.append(row("All", points, f"{sum(p.speedup < 1 for p in points)} of {len(points)}"))
    return markdown.table(["Benchmark", "Sizes", "Geometric mean", "Where Canelé is behind"], rows, (1, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--ours", type=installed_tree, required=True, metavar="TREE", help="where Canelé is installed")
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--msglog", metavar="MIN:MAX", help="only 0 and the sizes from 2^MIN to 2^MAX bytes")
    parser.add_argument("--json", type=Path, help="also write every round's times here")
    args = parser.parse_args()
    if unknown := [name for name in args.benchmarks if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(BENCHMARKS)}")

    peers = install_peers()
    require_quiet_machine()
    sizes = ["-msglog", args.msglog] if args.msglog else []
    samples = measure(peers, args.ours, sizes + (args.benchmarks or BENCHMARKS), args.rounds)
    points = medians(samples)
    print(details(points), summary(points), sep="\n\n")
    if args.json:
        args.json.write_text(json.dumps(samples))


if __name__ == "__main__":
    main()
