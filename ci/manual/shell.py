"""A user's shell, in a scratch home that has the tree as ~/canele, and in a network that has loopback alone."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

from pages import REPOSITORY, Fault

LIMIT = 120
# Whatever a mark says or fails to say, these are never run.
FORBIDDEN = {
    "names another host": r"\b(srun|sbatch|salloc|ssh|prterun)\b|\w://"
    r"|\b(mpiexec|mpirun|padico-launch|scrun|nm_simgrid_run|canele)\b.* --?(H|f|hosts?|nodelist|(host|machine)file)\b",
    "installs something": r"\b(sudo|apt|apt-get|dpkg|spack)\b|\b(pip|cargo|make)\b.* install\b",
}
# A later block has the variables and the folder that the one before it left.
SCRIPT = """set -euo pipefail
. ~/.state
{}
for job in $(jobs -p); do wait "$job"; done
{{ export -p; printf 'cd %q\\n' "$PWD"; }} >~/.state
"""


class Shell:
    def __init__(self, home: Path, variables: dict[str, str]) -> None:
        self.home, self.variables = home, variables
        (home / ".state").write_text("")

    def copy(self, home: Path) -> "Shell":
        return Shell(shutil.copytree(self.home, home, symlinks=True), self.variables)

    def run(self, place: str, commands: str, may_fail: bool = False) -> str:
        """Gives what the commands print, on either stream."""
        for what, pattern in FORBIDDEN.items():
            if found := re.search(pattern, re.sub(r"(^|\s)#.*", "", commands)):
                raise Fault(f"{place}: `{found[0].strip()}` {what}; mark that command as not run")
        # In a namespace of processes, nothing outlives the commands.
        confinement = [f"{REPOSITORY}/ci/with-loopback", "unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
        began = time.monotonic()
        ended = subprocess.run(
            ["timeout", "--signal=KILL", str(LIMIT), *confinement, "bash", "-c", SCRIPT.format(commands)],
            cwd=self.home,
            env=self.variables | {"HOME": os.fspath(self.home)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
        )
        if time.monotonic() - began >= LIMIT:
            raise Fault(f"{place}: no end within {LIMIT} s, of\n{commands}\nwhich printed\n{ended.stdout}")
        if ended.returncode and not may_fail:
            raise Fault(f"{place}: the status is {ended.returncode}, of\n{commands}\nwhich printed\n{ended.stdout}")
        return ended.stdout


def says(output: str, quotation: str) -> bool:
    """Whether a line of `output` holds the `quotation`, in which `...` is any text and a time may differ."""
    pieces = (re.sub(r"\d+\\\.\d+", r"[0-9.]+", re.escape(piece)) for piece in quotation.split("..."))
    return re.search(".*".join(pieces), output) is not None
