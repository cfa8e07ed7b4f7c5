#!/usr/bin/env python3
"""Runs the whole comparison or parts of it, says which targets hold, and writes a report and charts.

Each run's result is saved as soon as it ends. The report covers every result that is saved, from this call or
an earlier one. The exit status is 1 if a run failed; a target that is missed does not change it.
"""

import argparse
import hashlib
import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import report
from field import HERE, install_peers, require_quiet_machine
from jobs import installed_tree, positive
from runs import PARTS, Result, Run, load, save

ROOT = HERE.parent.parent
# One version, so that a chart changes only when its figures do.
MATPLOTLIB = "matplotlib==3.11.2"


def measure(run: Run, tree: Path, rounds: int | None, folder: Path) -> bool:
    """Saves whatever figures the run gives, and returns whether it succeeded."""
    script, *arguments = run.command
    arguments += ["--rounds", str(rounds or run.rounds)]
    command = shlex.join([script, *arguments])
    library = hashlib.sha256((tree / "lib/libmpi.so.12").read_bytes()).hexdigest()[:12]
    print(f"=== {command}", flush=True)
    began = time.monotonic()
    with tempfile.NamedTemporaryFile("r") as output:
        job = subprocess.run([HERE / script, *arguments, "--ours", tree, "--json", output.name], check=False)
        if figures := output.read():
            save(folder, run.name, Result(command, time.strftime("%F %R"), library, json.loads(figures)))
    print(f"=== {run.name} {'FAILED' if job.returncode else 'ended'} after {time.monotonic() - began:.0f} s\n", flush=True)
    return job.returncode == 0


def draw(folder: Path, charts: Path) -> None:
    python = folder / "venv/bin/python"
    steps: list[list[str | Path]] = [
        [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", MATPLOTLIB],
        [python, HERE / "charts.py", folder, charts],
    ]
    if not (folder / "venv/bin/pip").exists():
        steps.insert(0, [sys.executable, "-m", "venv", folder / "venv"])
    for step in steps:
        if subprocess.run(step, check=False).returncode:
            sys.exit(f"no charts: `{shlex.join(map(str, step))}` failed; mend that, and run {sys.argv[0]} --redraw")


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--ours", type=installed_tree, metavar="TREE", help="where Canelé is installed")
    source.add_argument("--redraw", action="store_true", help="measure nothing: use the saved results")
    parser.add_argument("--rounds", type=positive, help="for every run, in place of its own 1 to 5")
    parser.add_argument("--results", type=Path, default=ROOT / "target/bench", help="default: target/bench")
    parser.add_argument("--charts", type=Path, default=ROOT / "docs/charts", help="default: docs/charts")
    args = parser.parse_args()
    if unknown := [part for part in args.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    if args.redraw and (args.parts or args.rounds):
        parser.error("--redraw measures nothing; leave out the parts and --rounds, or use --ours")
    return args


def main() -> None:
    args = options()
    failed = []
    if args.ours:
        install_peers()
        require_quiet_machine()
        args.results.mkdir(parents=True, exist_ok=True)
        runs = [run for part in args.parts or PARTS for run in PARTS[part]]
        failed = [run.name for run in runs if not measure(run, args.ours, args.rounds, args.results)]
    results = load(args.results)
    (args.results / "report.md").write_text(report.whole(results), encoding="utf-8")
    print(f"{report.targets(results)}\n\nwrote {args.results / 'report.md'}", flush=True)
    draw(args.results, args.charts)
    if failed:
        sys.exit(f"{', '.join(failed)} failed, so their figures are partial, older or lacking; run those parts again")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(f"\ninterrupted; the runs that ended are saved, and {sys.argv[0]} --redraw reports them")
