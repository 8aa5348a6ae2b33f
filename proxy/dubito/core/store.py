"""What outlives a request: the interface of every store. tests/store holds its contract."""

import math
from collections.abc import Awaitable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from dubito.core.records import Entry, Feedback, Summary


class Quota(Struct, frozen=True):
    """A count that may rise to `limit`. Its name includes its period, and it is forgotten at `expires`."""

    name: str
    limit: int
    expires: float


class Counters(Protocol):
    """Counts for rate limits and budgets. Neither method fails: a store that is down counts alone."""

    async def take(self, quota: Quota, wanted: int) -> int:
        """Atomically count as much of `wanted` as the limit leaves, and return that."""

    def add(self, quota: Quota, amount: int) -> None:
        """Correct the count, in either direction and whatever the limit, without waiting."""


class Cache(Protocol):
    """Bytes by key, for a time. Neither method fails: what cannot be had is a miss."""

    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]: ...

    def put(self, items: Mapping[bytes, bytes], seconds: float) -> None: ...


class Store(Protocol):
    """Where reports, labels, counts and caches are kept. A `caller` of None is the operator, who sees all.

    What cannot be read or durably written raises `ApiError`, except in `put`.
    """

    @property
    def is_up(self) -> bool: ...

    @property
    def counters(self) -> Counters: ...

    def cache(self, local: Cache) -> Cache:
        """`local`, extended to what other replicas have cached if this store is shared."""

    async def start(self) -> None: ...

    async def close(self) -> None: ...

    def put(self, entry: Entry) -> Awaitable[object]:
        """Readable here at once, and on other replicas once the result is done, which need not be awaited.

        It never fails, nor waits for a slow store. A pending report must be followed by its final one.
        """

    async def get(self, report_id: str, caller: str | None, wait_seconds: float = 0) -> Entry | None:
        """It waits only while the report is pending."""

    async def recent(self, count: int, before: float = math.inf) -> list[Summary]:
        """The summaries of the latest final entries that were created before a time, newest first."""

    async def review(self, caller: str | None, count: int, for_desk: bool = False) -> list[Entry]:
        """Up to `count` entries that were drawn at random and await a label.

        One that is drawn `for_desk` has `is_on_desk`, until its caller is given it too.

        Those that await one come again, so that nobody picks which to label. Each question has the same
        chance however often it was asked, and is drawn once, by its first entry that has `seen`.
        """

    async def add_feedback(self, caller: str, feedback: Feedback) -> bool:
        """Store a label durably, in place of any earlier one. False if that is another reviewer's."""

    async def feedback(self, caller: str | None = None) -> list[Feedback]:
        """All labels on a caller's answers, in the order of their reports."""
