"""The installed tree that every package is made from, and what it needs of a system."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
SUMMARY = "GPU-aware MPI, with MPICH's ABI and the standard one"
DESCRIPTION = """\
Canelé is a transport library with MPI on top. It takes any buffer, in host,
CUDA or HIP memory, contiguous or sparse, by the fastest right route. The
libraries of GPUs and networks are opened at run time, so none is needed."""

# Every Linux with glibc has these, and the manylinux tags allow them.
SYSTEM_LIBRARY = re.compile(r"(lib(c|dl|gcc_s|m|pthread|rt|util)|ld-linux.*)\.so\.\d")


class Skipped(Exception):
    """This machine cannot make a package. The text says what it lacks."""


def run(*command: str | Path) -> str:
    environment = {**os.environ, "LC_ALL": "C"}
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8", env=environment).stdout.strip()


def git(*arguments: str) -> str | None:
    """What git answers, if there is git and the source is a checkout."""
    if not (shutil.which("git") and (SOURCE / ".git").exists()):
        return None
    return run("git", "-C", SOURCE, *arguments)


def files(root: Path) -> list[Path]:
    """All but the folders."""
    return sorted(path for path in root.rglob("*") if not path.is_dir())


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


class Tree:
    def __init__(self, root: Path, built: Path) -> None:
        self.root = root
        self.version = run(root / "bin/canele", "version").split()[1]
        self.time = int(os.environ.get("SOURCE_DATE_EPOCH") or git("log", "-1", "--format=%ct") or time.time())
        # `canele` carries the simulator's clock within itself.
        self.clocks = list(built.glob("build/canele-tools-*/out/clock.so"))

    def copy(self, to: Path) -> None:
        shutil.copytree(self.root, to, symlinks=True)

    def needs(self, *more: Path) -> tuple[tuple[int, int], set[str]]:
        """The oldest glibc on which it runs with `more`, and the libraries that neither it nor every system has."""
        binaries = [path for path in [*files(self.root), *self.clocks, *more] if is_elf(path)]
        listing = run("readelf", "--wide", "--dynamic", "--version-info", *binaries)
        # Packed relocations came with 2.36.
        listing = listing.replace("GLIBC_ABI_DT_RELR", "GLIBC_2.36")
        versions = [(int(major), int(minor)) for major, minor in re.findall(r"Name: GLIBC_(\d+)\.(\d+)", listing)]
        if not versions:
            raise Skipped("the wheel and the .deb are skipped: they need a build for glibc")
        needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", listing)) - {path.name for path in binaries}
        return max(versions), {name for name in needed if not SYSTEM_LIBRARY.fullmatch(name)}
