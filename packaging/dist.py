"""dist.py PROFILE_DIR DEST

Makes the packages in DEST from what Cargo built in PROFILE_DIR, such as target/release.
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import dist_deb
import dist_wheel
from dist_tree import SOURCE, Skipped, Tree, git, run


def tarball(tree: Tree, work: Path) -> Path:
    name = f"canele-{tree.version}-linux-{platform.machine()}"
    tree.copy(work / name)
    archive = work / f"{name}.tar.gz"
    owner = ["--owner=0", "--group=0", "--numeric-owner"]
    run("tar", "-czf", archive, "--sort=name", f"--mtime=@{tree.time}", *owner, "-C", work, name)
    return archive


def source_tarball(tree: Tree, work: Path) -> Path:
    name = f"canele-{tree.version}"
    archive = work / f"{name}-source.tar.gz"
    if git("archive", f"--prefix={name}/", f"--output={archive}", "HEAD") is None:
        raise Skipped("the tarball of the source is skipped: it needs git, and a checkout")
    if git("status", "--porcelain"):
        print(f"{archive.name} has the last commit, and not the changes since", file=sys.stderr)
    return archive


def main(built: Path, dest: Path) -> None:
    os.umask(0o022)
    dest.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "tree")
        subprocess.run([SOURCE / "tools/install", built, root], check=True)
        tree = Tree(root, built)
        for make in tarball, source_tarball, dist_wheel.make, dist_deb.make:
            try:
                package = make(tree, Path(tempfile.mkdtemp(dir=scratch)))
                print(shutil.move(package, dest / package.name))
            except Skipped as reason:
                print(reason, file=sys.stderr)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(f"usage: {__doc__}")
    try:
        main(Path(sys.argv[1]), Path(sys.argv[2]))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"dist.py: {error}")
