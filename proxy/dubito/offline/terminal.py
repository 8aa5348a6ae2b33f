"""What the commands draw in a terminal: progress bars and tables."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")

NO_FIGURE = "–"


@contextlib.contextmanager
def progress(step: str, total: int) -> Iterator[Callable[[], None]]:
    """Draw a bar, on a terminal only, and give the function to call after each item."""
    console = Console(stderr=True)
    columns = (TextColumn(step, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=4, disable=not console.file.isatty()
    ) as bar:
        task = bar.add_task(step, total=total)
        yield lambda: bar.advance(task)


def tracked(step: str, items: Sequence[T]) -> Iterator[T]:
    """Give the items one by one, under a progress bar."""
    with progress(step, len(items)) as advance:
        for item in items:
            yield item
            advance()


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table's lines, with the names to the left and the figures to the right. An empty row is a gap."""
    widths = [max(map(len, column)) for column in zip(*filter(None, rows), strict=True)]
    pads = [str.ljust, *[str.rjust] * len(widths)]
    return [
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=False))
        for row in rows
    ]
