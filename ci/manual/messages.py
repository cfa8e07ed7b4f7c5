"""Holds the messages that the troubleshooting page quotes to those that Canelé prints."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from names import sources
from pages import Page
from shell import Shell, says

PAGE = "docs/troubleshooting.md"
PROVOCATIONS = Path(__file__).with_name("provocations")
CODE = re.compile(r"`` (.+?) ``|`([^`]+)`")


def quotations(page: Page) -> Iterator[tuple[str, str]]:
    """The code in the first column of each table whose first heading is `Message`."""
    has_messages = False
    for place, line in page.prose:
        if not line.startswith("|"):
            has_messages = False
        elif line.startswith("| Message |"):
            has_messages = True
        elif has_messages:
            yield from ((place, long or short) for long, short in CODE.findall(line.split(" | ")[0]))


def is_in_source(quotation: str) -> bool:
    """Whether one string of the product has all of its pieces."""
    for name, text in sources().items():
        if name.endswith((".rs", ".c")) and "test" not in name:
            product = re.sub(r"\\\n *", "", re.split(r"\nmod tests \{", text)[0])
            if re.search(".*".join(re.escape(piece) for piece in quotation.split("...")), product):
                return True
    return False


def faults(page: Page, shell: Shell, tally: Counter[str]) -> Iterator[str]:
    quoted, provoked = list(quotations(page)), set[str]()
    for number, command in enumerate(PROVOCATIONS.read_text().splitlines(), 1):
        if command and not command.startswith("#"):
            place = f"ci/manual/provocations:{number}"
            printed = shell.run(place, f"({command})", may_fail=True)
            if not (heard := {quotation for _, quotation in quoted if says(printed, quotation)} - provoked):
                yield f"{place}: {page.name} has no further message of\n{command}\nwhich printed\n{printed}"
            provoked |= heard
    for place, quotation in quoted:
        if quotation in provoked:
            tally["messages provoked"] += 1
        elif is_in_source(quotation):
            tally["messages found in the source"] += 1
        else:
            yield f"{place}: nothing prints `{quotation}`"
