"""What Canelé aims for, and whether the results reach it."""

from collections.abc import Callable
from statistics import geometric_mean
from typing import NamedTuple

import flat
import imb
from runs import SEEDS, Results, cases, seeded_name

# title, part, prefix of the cases, least geometric mean, least speedup
SPEEDUPS = [
    ("shm, all cases", "shm", "", 2.0, 1.0),
    ("shm, `sparse.`", "shm", "sparse.", 2.5, 1.3),
    ("`--threads echo. stream.`", "threads", "", 1.3, 1.0),
    ("`--ranks 8 coll.`", "crowded", "", 1.5, 1.0),
    ("tcp", "tcp", "", 1.8, 0.95),
    ("tcp, `echo.`", "tcp", "echo.", 1.05, None),
    ("ofi", "ofi", "", 1.8, 0.95),
    ("ofi, `echo.`", "ofi", "echo.", 1.05, None),
]
START_SPEEDUP = 10
TIMES_THE_FLOOR = {"echo.8B": 1.3, "echo.1MiB": 1.1}
# A cost that grows with the size would rise tenfold. This leaves room for the larger size to outgrow a cache.
FLAT_RATIO = 1.5


class Target(NamedTuple):
    title: str
    figures: list[float | None]  # None for one that is lacking
    bound: float
    at_most: bool = False

    @property
    def verdict(self) -> str:
        known = [figure for figure in self.figures if figure is not None]
        if any(figure > self.bound if self.at_most else figure < self.bound for figure in known):
            return "**missed**"
        if not known:
            return "not measured"
        return "held" if known == self.figures else "incomplete"


def over_cases(results: Results, name: str, prefix: str, combine: Callable[[list[float]], float]) -> float | None:
    """Combines the speedups of a run, unless one is lacking: that one might be the worst."""
    chosen = cases(results, name, prefix).values()
    speedups = [case.speedup for case in chosen if case.speedup]
    return combine(speedups) if chosen and len(speedups) == len(chosen) else None


def assess(results: Results) -> list[Target]:
    targets = []
    for title, part, prefix, mean, worst in SPEEDUPS:
        names = [seeded_name(part, seed) for seed in SEEDS]
        means = [over_cases(results, name, prefix, geometric_mean) for name in names]
        targets.append(Target(f"{title}: geometric mean", means, mean))
        if worst:
            targets.append(Target(f"{title}: worst case", [over_cases(results, n, prefix, min) for n in names], worst))
    for ranks in 2, 32:
        speedup = over_cases(results, f"start-{ranks}", "start.", min)
        targets.append(Target(f"`start.job`, {ranks} ranks", [speedup], START_SPEEDUP))
    for name, bound in TIMES_THE_FLOOR.items():
        case = cases(results, seeded_name("shm", 0)).get(name)
        ratio = case.ours / case.floor if case and case.ours and case.floor else None
        targets.append(Target(f"`{name}` over the floor", [ratio], bound, at_most=True))
    ahead = geometric_mean(p.speedup for p in imb.medians(results["imb"].figures)) if "imb" in results else None
    targets.append(Target("IMB-MPI1 against Intel MPI: geometric mean", [ahead], 1.0))
    ratios = {g.cost: g.ratio for g in flat.medians(results["flat"].figures)} if "flat" in results else {}
    for cost in flat.COSTS.values():
        targets.append(Target(f"Tenfold size: cost {cost.title}", [ratios.get(cost)], FLAT_RATIO, at_most=True))
    return targets
