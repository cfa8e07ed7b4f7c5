"""Running a job that must succeed, and the options that say how."""

import argparse
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from field import LOOPBACK

LIMIT_SECONDS = 120


def run_job(command: list[str], env: dict[str, str] | None = None) -> tuple[str, str]:
    """Returns the job's output and errors. A job that fails or overruns ends the program."""
    pipe, whole_env = subprocess.PIPE, os.environ | LOOPBACK | (env or {})
    with subprocess.Popen(command, env=whole_env, text=True, start_new_session=True, stdout=pipe, stderr=pipe) as job:
        try:
            output, errors = job.communicate(timeout=LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            sys.exit(f"{shlex.join(command)} ran past {LIMIT_SECONDS} s; run it alone to see where it stops")
        finally:
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGTERM)
    if job.returncode:
        sys.exit(f"{shlex.join(command)} ended with status {job.returncode}:\n{(errors or output).strip()[-1000:]}")
    return output, errors


def installed_tree(text: str) -> Path:
    tree = Path(text).resolve()
    if not (tree / "bin/canele").is_file():
        raise argparse.ArgumentTypeError(f"{text} has no bin/canele; put it there with `make install PREFIX={tree}`")
    return tree


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count; give a whole number, 1 or more")
    return int(text)
