"""How long steps say how far they are."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn


@contextlib.contextmanager
def progress(step: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives the function to call after each item. The bar is drawn only on a terminal."""
    console = Console(stderr=True)
    columns = (TextColumn(step, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=4, disable=not console.file.isatty()
    ) as bar:
        task = bar.add_task(step, total=total)
        yield lambda: bar.advance(task)
