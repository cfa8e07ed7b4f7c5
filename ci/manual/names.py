"""Holds what the manual names to what exists: links, files, variables, counters, functions and drivers."""

import fnmatch
import functools
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from pages import REPOSITORY, Page

LINK = re.compile(r"\]\(([^)\s]+)\)")
VARIABLE = re.compile(r"(?:(?<=-D)|\b)(?:NMAD|CANELE|PADICO|PIOM|PUK)_[A-Z0-9_]+\*?")
COUNTER = re.compile(r"\bnm_[a-z]+\.(?![ch]\b)[\w.*]*[\w*]")
MPI_NAME = re.compile(r"\bMPIX?_[A-Z]\w*\*?")
# What the manual names in order to say that it is absent, and what only Fortran or the environment has.
NOT_IN_HEADERS = {
    "MPIX_Stream_send",
    *("MPI_ASYNC_PROTECTS_NONBLOCKING", "MPI_F_sync_reg", "MPI_Send_f08ts", "MPI_SUBARRAYS_SUPPORTED"),
    *("MPI_HOME", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"),
}


@functools.cache
def sources() -> dict[str, str]:
    """The text of each file that is neither the manual nor its test."""
    listing = ["git", "ls-files", "-z", ":!*.md", ":!docs", ":!ci/manual"]
    names = subprocess.check_output(listing, cwd=REPOSITORY, text=True).split("\0")
    return {name: (REPOSITORY / name).read_text(errors="replace") for name in names if (REPOSITORY / name).is_file()}


def faults(pages: list[Page], tree: Path) -> Iterator[str]:
    settings, info = (subprocess.check_output([tree / "bin/canele", word], text=True) for word in ("settings", "info"))
    named = {page.name: page for page in pages}
    yield from links(pages)
    yield from installed_links(tree)
    yield from files(pages)
    yield from variables(pages, set(re.findall(r"^\| `([\w.]+)`", settings, re.MULTILINE)))
    yield from functions(pages, tree)

    def lacks(name: str, what: str, words: list[str]) -> Iterator[str]:
        assert words, f"no {what} was found"
        text = named[name].path.read_text()
        yield from (f"{name}: it lacks the {what} {word}" for word in words if word not in text)

    yield from lacks("README.md", "page", [f"({page.name})" for page in pages[1:]])
    drivers = re.findall(r"^  (\w+) ", info.partition("GPUs:")[0], re.MULTILINE)
    yield from lacks("README.md", "driver", [f"`{driver}`" for driver in drivers])
    yield from lacks("docs/c-api.md", "extension", re.findall(r"MPIX_\w+\(", sources()["abi/api.txt"]))
    if named["docs/settings.md"].path.read_text() != settings:
        yield "docs/settings.md: it is not what `canele settings` prints"


def links(pages: list[Page]) -> Iterator[str]:
    anchors = {page.path: page.anchors() for page in pages}
    for page in pages:
        for place, line in page.prose:
            for link in LINK.findall(line):
                name, _, anchor = link.partition("#")
                target = (page.path.parent / name).resolve() if name else page.path
                if "://" not in link and not (anchor in anchors.get(target, ()) if anchor else target.exists()):
                    yield f"{place}: the link to {link} leads nowhere"


def installed_links(tree: Path) -> Iterator[str]:
    installed = sorted(tree.glob("share/doc/canele/*.md"))
    assert installed, "the tree has no manual"
    for path in installed:
        for link in LINK.findall(path.read_text()):
            if "://" not in link and not (path.parent / link.partition("#")[0]).exists():
                yield f"{path}: the link to {link} leads nowhere"


def files(pages: list[Page]) -> Iterator[str]:
    """A path counts as the repository's if it begins with one of its folders."""
    folders = "|".join({name.partition("/")[0] for name in sources() if "/" in name and name[0] != "."} | {"docs"})
    for page in pages:
        for place, line in page.lines():
            for path in re.findall(rf"(?:^|[` ])((?:{folders})/[\w./*-]*[\w*])", line):
                if not any(REPOSITORY.glob(path)):
                    yield f"{place}: there is no {path}"


def variables(pages: list[Page], reference: set[str]) -> Iterator[str]:
    """Only the tools, the emulator and the tests have variables that are no settings, and those begin with CANELE_."""
    known = reference | {name for text in sources().values() for name in re.findall(r"\bCANELE_\w+", text)}
    for page in pages:
        for place, line in page.lines():
            for name in VARIABLE.findall(line) + COUNTER.findall(line):
                if not is_among(name, known):
                    yield f"{place}: {name} is no setting or counter"


def functions(pages: list[Page], tree: Path) -> Iterator[str]:
    known = NOT_IN_HEADERS.union(*(MPI_NAME.findall(header.read_text()) for header in tree.glob("include/mpi*.h")))
    for page in pages:
        for place, line in page.lines():
            for name in MPI_NAME.findall(line):
                if not is_among(name, known) and not is_among(name + "_", known):
                    yield f"{place}: the headers have no {name}"


def is_among(name: str, known: set[str]) -> bool:
    """A name may be a pattern, and one that ends in `_` is a prefix."""
    return name in known or bool(fnmatch.filter(known, name + "*" if name.endswith("_") else name))
