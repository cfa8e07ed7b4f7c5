"""Reads the manual's Markdown: the blocks of code with the comments that mark them, and the prose around them."""

import re
from dataclasses import dataclass, field
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
MARK = re.compile(r"<!-- (not run|file|frame|printed by)((?:,? `[^`]+`)*): (.+) -->")
FENCE = re.compile(r" *```(\w*)")


class Fault(Exception):
    """Something that the manual has wrong, beginning with its place."""


@dataclass
class Block:
    """A block of code or of output. One that is only indented has commands."""

    place: str
    language: str
    lines: list[str] = field(default_factory=list)
    marks: dict[str, str] = field(default_factory=dict)
    # Commands that hold one of these texts are not run, each for its reason.
    exceptions: dict[str, str] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return "\n".join(self.lines) + "\n"


@dataclass
class Page:
    path: Path
    blocks: list[Block] = field(default_factory=list)
    # Each line outside the blocks, after its place.
    prose: list[tuple[str, str]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.path.relative_to(REPOSITORY))

    def lines(self) -> list[tuple[str, str]]:
        """All that a reader sees."""
        return self.prose + [(block.place, line) for block in self.blocks for line in block.lines]

    def anchors(self) -> set[str]:
        """Those that GitHub gives the headings."""
        headings = (line.lstrip("#").strip().lower() for _, line in self.prose if line.startswith("#"))
        return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}


def manual() -> list[Page]:
    return [read(path) for path in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]]


def read(path: Path) -> Page:
    page, lines = Page(path), path.read_text().splitlines()
    marks: list[re.Match[str]] = []
    number = 0
    while number < len(lines):
        line, place = lines[number], f"{page.name}:{number + 1}"
        if fence := FENCE.match(line):
            end = next(end for end in range(number + 1, len(lines)) if FENCE.match(lines[end]))
            block, number = Block(place, fence[1], lines[number + 1 : end]), end + 1
        elif line.startswith("    ") and (marks or not lines[number - 1]):
            block = Block(place, "sh")
            while number < len(lines) and lines[number].startswith("    "):
                block.lines.append(lines[number][4:])
                number += 1
        else:
            if mark := MARK.fullmatch(line):
                marks.append(mark)
            elif line.startswith("<!--") or (line and marks):
                raise Fault(f"{place}: a comment must be a mark, before a block; see docs/developing.md")
            else:
                page.prose.append((place, line))
            number += 1
            continue
        for kind, texts, value in (mark.groups() for mark in marks):
            if texts:
                block.exceptions |= dict.fromkeys(re.findall(r"`([^`]+)`", texts), value)
            else:
                block.marks[kind] = value
        page.blocks.append(block)
        marks = []
    return page
