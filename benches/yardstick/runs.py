"""The runs that make up the whole comparison, and the file that each leaves."""

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

from field import OURS

SEEDS = [0, 7, 11]
# MPICH over libfabric does not finish match.unexpected. A window within a machine need not use the network.
NETWORK_CASES = ["echo.", "stream.", "sparse.", "match.posted", "coll."]


class Run(NamedTuple):
    name: str
    command: list[str]
    rounds: int


class Result(NamedTuple):
    command: str
    taken: str
    library: str  # a digest of the libmpi that was measured
    figures: dict[str, Any]  # what the command's --json wrote


Results = dict[str, Result]


class Case(NamedTuple):
    """One row of a table from `compare`, in nanoseconds."""

    name: str
    ours: float | None
    peers: dict[str, float]
    floor: float | None
    speedup: float | None


def seeded_name(part: str, seed: int) -> str:
    return f"{part}-seed{seed}"


def at_each_seed(part: str, arguments: list[str], rounds: int) -> list[Run]:
    return [Run(seeded_name(part, seed), ["compare", "--seed", str(seed), *arguments], rounds) for seed in SEEDS]


PARTS = {
    "shm": at_each_seed("shm", [], rounds=2),
    "threads": at_each_seed("threads", ["--threads", "echo.", "stream."], rounds=2),
    "crowded": at_each_seed("crowded", ["--ranks", "8", "coll."], rounds=3),
    "tcp": at_each_seed("tcp", ["--transport", "tcp", *NETWORK_CASES], rounds=2),
    "ofi": at_each_seed("ofi", ["--transport", "ofi", *NETWORK_CASES], rounds=2),
    "start": [
        Run("start-2", ["compare", "--ranks", "2", "start."], rounds=3),
        Run("start-32", ["compare", "--ranks", "32", "start."], rounds=1),
    ],
    "imb": [Run("imb", ["imb.py"], rounds=5)],
    "flat": [Run("flat", ["flat.py"], rounds=5)],
}


def save(folder: Path, name: str, result: Result) -> None:
    draft = folder / f"{name}.draft"
    draft.write_text(json.dumps(result._asdict(), indent=1))
    draft.replace(folder / f"{name}.json")


def load(folder: Path) -> Results:
    results = {}
    for part, runs in PARTS.items():
        for path in filter(Path.exists, (folder / f"{run.name}.json" for run in runs)):
            try:
                results[path.stem] = Result(**json.loads(path.read_text()))
            except (ValueError, TypeError) as error:
                sys.exit(f"{path} is damaged ({error}); remove it, or run `make bench PARTS={part}`")
    if not results:
        sys.exit(f"{folder} holds no results; run `make bench`")
    return results


def cases(results: Results, name: str, prefix: str = "") -> dict[str, Case]:
    """Returns the cases of a run of `compare`; none if it has not run. start.job comes only when asked for."""
    found = {}
    for case, row in (results[name].figures if name in results else {}).items():
        if case.startswith(prefix) and (prefix or case != "start.job"):
            peers = {peer: time for peer, time in row.items() if peer not in (OURS, "floor", "speedup")}
            found[case] = Case(case, row.get(OURS), peers, row.get("floor"), row["speedup"])
    return found
