"""Tables that read as well in a terminal as on a page."""

from collections.abc import Container


def table(header: list[str], rows: list[list[str]], figures: Container[int]) -> str:
    """Aligns the columns whose numbers are in `figures` to the right, and the others to the left."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows)]
    rule = ["-" * (width - 1) + (":" if at in figures else "-") for at, width in enumerate(widths)]

    def line(cells: list[str]) -> str:
        padded = (cell.rjust(widths[at]) if at in figures else cell.ljust(widths[at]) for at, cell in enumerate(cells))
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [header, rule, *rows]))


def size(count: int) -> str:
    for unit, scale in ("MiB", 1 << 20), ("KiB", 1 << 10):
        if count and count % scale == 0:
            return f"{count // scale} {unit}"
    return f"{count} B"
