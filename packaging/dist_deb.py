"""The Debian package. The tree has a folder of its own, and no name outside it is one that another MPI has."""

import gzip
import hashlib
import os
import re
import shutil
import textwrap
from pathlib import Path

from dist_tree import DESCRIPTION, SOURCE, SUMMARY, Skipped, Tree, files, git, run

PREFIX = "usr/lib/canele"
# Each is NAME.canele in /usr/bin, and debian/postinst offers it as an alternative for NAME.
SHARED_NAMES = ["mpicc", "mpicxx", "mpic++", "mpifort", "mpif90", "mpif77", "mpirun", "mpiexec"]
COMMANDS = ["canele", *(f"{name}.canele" for name in SHARED_NAMES)]


def maintainer() -> str:
    chosen = os.environ.get("MAINTAINER") or git("log", "-1", "--format=%cn <%ce>") or ""
    if not re.fullmatch(r"[^<>\n]+ <[^<>\s]+@[^<>\s]+>", chosen):
        raise Skipped(f'the .deb is skipped: it needs MAINTAINER="Name <address>", not "{chosen}"')
    return chosen


def link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def lay_out(tree: Tree, root: Path) -> None:
    own, share = root / PREFIX, root / "usr/share"
    tree.copy(own)
    for command in COMMANDS:
        link(root / "usr/bin" / command, own / "bin/canele")
    module = f"modulefiles/canele/{tree.version}"
    link(share / "modules" / module, own / "share" / module)

    run(SOURCE / "tools/install-manuals", own / "bin/canele", share, *COMMANDS)
    (share / "zsh/site-functions").rename(share / "zsh/vendor-completions")
    for page in files(share / "man"):
        page.with_name(f"{page.name}.gz").write_bytes(gzip.compress(page.read_bytes(), mtime=0))
        page.unlink()

    docs = share / "doc/canele"
    docs.parent.mkdir()
    (own / "share/doc/canele").rename(docs)
    link(own / "share/doc/canele", docs)
    apache = "Or, at your choice, the Apache License 2.0, which is in /usr/share/common-licenses/Apache-2.0.\n"
    (docs / "copyright").write_bytes((SOURCE / "LICENSE-MIT").read_bytes() + f"\n{apache}".encode())

    flags = (own / "lib/pkgconfig/canele.pc").read_bytes().replace(b"${pcfiledir}/../..", f"/{PREFIX}".encode())
    (root / "usr/lib/pkgconfig").mkdir()
    (root / "usr/lib/pkgconfig/canele.pc").write_bytes(flags)


def make(tree: Tree, work: Path) -> Path:
    if not shutil.which("dpkg-deb"):
        raise Skipped("the .deb is skipped: it needs dpkg-deb, which is in the package dpkg")
    (major, minor), others = tree.needs()
    if others:
        raise Skipped(f"the .deb is skipped: it cannot tell which packages have {', '.join(sorted(others))}")
    root, architecture, signer = work / "contents", run("dpkg", "--print-architecture"), maintainer()
    lay_out(tree, root)
    regular = [path for path in files(root) if not path.is_symlink()]
    fields = {
        "Package": "canele",
        "Version": tree.version,
        "Architecture": architecture,
        "Maintainer": signer,
        "Installed-Size": sum(path.stat().st_size // 1024 + 1 for path in regular),
        "Depends": f"libc6 (>= {major}.{minor}), libgcc-s1",
        "Recommends": "gcc | c-compiler, libc6-dev",
        "Suggests": "g++, gfortran, libfabric1, libibverbs1, openssh-client",
        "Section": "net",
        "Priority": "optional",
        "Description": f"{SUMMARY}\n{textwrap.indent(DESCRIPTION, ' ')}",
    }
    sums = [f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path.relative_to(root)}\n" for path in regular]
    control = root / "DEBIAN"
    control.mkdir()
    (control / "control").write_text("".join(f"{name}: {value}\n" for name, value in fields.items()), encoding="utf-8")
    (control / "md5sums").write_text("".join(sums))
    for script in "postinst", "prerm":
        Path(shutil.copyfile(SOURCE / "packaging/debian" / script, control / script)).chmod(0o755)

    package = work / f"canele_{tree.version}_{architecture}.deb"
    run("env", f"SOURCE_DATE_EPOCH={tree.time}", "dpkg-deb", "--root-owner-group", "-Zxz", "-z1", "--build", root, package)
    return package
