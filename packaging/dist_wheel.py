"""The wheel. It lays the tree over Python's prefix, in whose `lib` mpi4py looks for libmpi.so and then libmpi.so.12."""

import base64
import hashlib
import os
import platform
import shlex
import shutil
import sys
import time
import zipfile
from pathlib import Path

from dist_tree import DESCRIPTION, SOURCE, SUMMARY, Tree, files, is_elf, run

# A zip file has no time before 1980.
EARLIEST = 315_532_800


def replace_links(root: Path, launcher: Path) -> None:
    """A wheel can hold no symbolic link, and a copy of a library would be loaded as a second one."""
    # Programs open the emulator's libraries by their links, so `canele` unpacks it in the user's cache instead.
    shutil.rmtree(root / "lib/canele/emulator")
    for link, target in [(path, path.resolve()) for path in files(root) if path.is_symlink()]:
        link.unlink()
        if target.name == "canele":
            shutil.copy(launcher, link)
        elif not is_elf(target):
            shutil.copy(target, link)
        elif link.suffix == ".so":
            # The linker follows this script. The loader refuses it, and mpi4py goes on to the next name.
            link.write_text(f"INPUT({target.name})\n")
        # The rest are Debian's names for MPICH, to which `canele run` answers.


def platform_tag(tree: Tree, launcher: Path) -> str:
    (major, minor), others = tree.needs(launcher)
    if others:
        print(f"the wheel is for this system alone, since it needs {', '.join(sorted(others))}", file=sys.stderr)
        return f"linux_{platform.machine()}"
    return f"manylinux_{major}_{minor}_{platform.machine()}"


def describe(info: Path, version: str, tag: str) -> None:
    licences = sorted(SOURCE.glob("LICENSE-*"))
    (info / "licenses").mkdir(parents=True)
    for licence in licences:
        shutil.copyfile(licence, info / "licenses" / licence.name)
    metadata = [
        "Metadata-Version: 2.4",
        "Name: canele",
        f"Version: {version}",
        f"Summary: {SUMMARY}",
        "License-Expression: MIT OR Apache-2.0",
        *(f"License-File: {licence.name}" for licence in licences),
        "Description-Content-Type: text/plain",
    ]
    (info / "METADATA").write_text("\n".join([*metadata, "", DESCRIPTION, ""]), encoding="utf-8")
    (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: canele\nRoot-Is-Purelib: false\nTag: {tag}\n")


def row(root: Path, path: Path) -> str:
    """A file's line in RECORD, by which pip checks and removes it."""
    contents = path.read_bytes()
    digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=").decode()
    return f"{path.relative_to(root)},sha256={digest},{len(contents)}\n"


def make(tree: Tree, work: Path) -> Path:
    name, root, launcher = f"canele-{tree.version}", work / "contents", work / "link"
    compiler, flags = (shlex.split(os.environ.get(variable, "")) for variable in ("CC", "LDFLAGS"))
    run(*compiler or ["cc"], "-O2", "-s", SOURCE / "packaging/link.c", "-o", launcher, *flags)
    data, info = root / f"{name}.data/data", root / f"{name}.dist-info"
    tree.copy(data)
    replace_links(data, launcher)
    tag = f"py3-none-{platform_tag(tree, launcher)}"
    describe(info, tree.version, tag)
    contents, record = files(root), info / "RECORD"
    record.write_text("".join(row(root, path) for path in contents) + f"{record.relative_to(root)},,\n")

    wheel = work / f"{name}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path in [*contents, record]:
            entry = zipfile.ZipInfo(str(path.relative_to(root)), time.gmtime(max(tree.time, EARLIEST))[:6])
            entry.external_attr = path.stat().st_mode << 16
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return wheel
