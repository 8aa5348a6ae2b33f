"""Points in long pure work at which it can be paused for others' sake, or stopped. See `workers.offload`.

Never hold a lock across one: whoever runs next may want it, and wait for ever.
"""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

T = TypeVar("T")

AT_CHECKPOINT: ContextVar[Callable[[], None] | None] = ContextVar("at_checkpoint", default=None)


def checkpoint() -> None:
    """Let offloaded work wait for its next turn, or end if nobody wants it. Elsewhere it does nothing."""
    if pause := AT_CHECKPOINT.get():
        pause()


def with_checkpoints(items: Iterable[T]) -> Iterable[T]:
    """Return the items with a checkpoint before each. Work that is not offloaded pays nothing for that."""
    pause = AT_CHECKPOINT.get()
    return _pausing(items, pause) if pause else items


def _pausing(items: Iterable[T], pause: Callable[[], None]) -> Iterator[T]:
    for item in items:
        pause()
        yield item


class lazy(Generic[T]):
    """`functools.cached_property` without the lock that all instances share in Python 3.11."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, _: type | None = None) -> T:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
