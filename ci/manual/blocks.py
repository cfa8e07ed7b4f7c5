"""Runs the blocks of a page in their order, as its reader would."""

import re
from collections import Counter
from pathlib import Path

from pages import Block, Fault, Page
from shell import Shell, says

FRAMES = Path(__file__).with_name("frames")
GAP = re.compile(r"^.*The manual's lines\..*\n", re.MULTILINE)
# The file of a whole program in each language, and how it is built and run.
PROGRAMS = {
    "c": ("example.c", "mpicc -Wall -Wextra -Werror example.c -o example\nmpiexec -n 3 ./example"),
    "fortran": ("example.f90", "mpifort -Wall -Werror example.f90 -o example\nmpiexec -n 3 ./example"),
    "python": ("example.py", "canele run -n 3 python example.py"),
    "rust": ("example.rs", "rustc $RUST_FLAGS example.rs\nmpiexec -n 3 ./example"),
}


def run(page: Page, shell: Shell, tally: Counter[str]) -> None:
    printed = ""
    for index, block in enumerate(page.blocks):
        if "not run" in block.marks:
            tally["blocks not run"] += 1
        elif name := block.marks.get("file"):
            stem = Path(name).stem
            if not any(stem in command for later in page.blocks[index:] for command in commands(later)):
                raise Fault(f"{block.place}: no command that is run uses {name}")
            (shell.home / name).write_text(block.text)
            tally["examples"] += 1
        elif block.language == "sh":
            chosen = commands(block)
            printed = shell.run(block.place, "\n".join(chosen))
            tally["commands"] += len(chosen)
            tally["commands not run"] += len(all_commands(block)) - len(chosen)
        elif block.language == "text":
            hidden = block.marks.get("printed by")
            compare(block, shell.run(block.place, hidden, may_fail=True) if hidden else printed)
            tally["outputs"] += 1
        elif block.language in PROGRAMS:
            printed = run_program(block, shell)
            tally["examples"] += 1
        else:
            raise Fault(f"{block.place}: name the block's language: sh, text, {', '.join(PROGRAMS)}")


def all_commands(block: Block) -> list[str]:
    return [line for line in block.text.replace("\\\n", "").splitlines() if not re.fullmatch(r"\s*(#.*)?", line)]


def commands(block: Block) -> list[str]:
    """Those that are run."""
    if block.language != "sh" or "not run" in block.marks:
        return []
    for text in block.exceptions:
        if text not in block.text:
            raise Fault(f"{block.place}: its mark names `{text}`, which no command has")
    return [command for command in all_commands(block) if not any(text in command for text in block.exceptions)]


def compare(block: Block, printed: str) -> None:
    for line in block.lines:
        if not says(printed, line):
            raise Fault(f"{block.place}: nothing prints\n{line}\nThe commands printed\n{printed}")


def run_program(block: Block, shell: Shell) -> str:
    """A fragment goes in the gap of its frame, whose head may have other commands than the usual ones."""
    (name, script), source = PROGRAMS[block.language], block.text
    if frame := block.marks.get("frame"):
        around = (FRAMES / frame).read_text()
        source, gaps = GAP.subn(lambda _: block.text, around)
        if gaps != 1:
            raise Fault(f"{block.place}: the frame {frame} must have one gap")
        script = "\n".join(re.findall(r"^(?: \*|//!) {5}(.*?)(?: \*/)?$", around, re.MULTILINE)) or script
    (shell.home / name).write_text(source)
    return shell.run(block.place, script)
