"""What is in flight, in requests and in bytes, and what is given up when that is too much."""

import asyncio

from dubito.core.errors import ApiError

_SHED_JUDGE_AT = 0.5
_SHED_SAMPLES_AT = 0.75
# The HTTP server buffers this much of any request anyway. Smaller bodies never wait behind large ones.
_UNCOUNTED_BYTES = 64 * 1024
_ROOM_SECONDS = 10
_NO_ROOM = "Dubito holds its limit of large requests (max_megabytes_in_flight). Try again."


class Load:
    """The requests in flight. Entering admits one, and returns what it must go without.

    Under overload the model judge is given up first, then samples, and only then requests.
    """

    def __init__(self, capacity: int, megabytes: int) -> None:
        self._capacity = capacity
        self.in_flight = 0
        self.admitted = 0
        self.bodies = BytesInFlight(megabytes * 2**20)

    def __enter__(self) -> frozenset[str]:
        used = self.in_flight / self._capacity
        if used >= 1:
            message = f"Dubito is serving its limit of {self._capacity} requests (max_requests). Try again."
            raise ApiError(503, "overloaded", message)
        self.in_flight += 1
        self.admitted += 1
        if used >= _SHED_SAMPLES_AT:
            return frozenset({"judge", "samples"})
        return frozenset({"judge"} if used >= _SHED_JUDGE_AT else ())

    def __exit__(self, *_: object) -> None:
        self.in_flight -= 1


class BytesInFlight:
    """The bytes of the large request bodies that are in memory."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.held = 0
        self.waiting: set[asyncio.Event] = set()


class Reservation:
    """One request's room among the bodies."""

    def __init__(self, bodies: BytesInFlight) -> None:
        self._bodies = bodies
        self._size = 0
        self.shed: frozenset[str] = frozenset()
        """What it must go without."""

    async def grow_to(self, size: int, may_wait: bool) -> None:
        """Make room for a body of this size, or raise a 503. One that is alone always has room."""
        if size <= max(self._size, _UNCOUNTED_BYTES):
            return
        bodies, freed = self._bodies, asyncio.Event()
        bodies.waiting.add(freed)
        try:
            # Two that wait while they hold bytes may be waiting for each other.
            async with asyncio.timeout(_ROOM_SECONDS if may_wait and not self._size else 0):
                while self._others and self._others + size > bodies.capacity:
                    await freed.wait()
                    freed.clear()
        except TimeoutError:
            raise ApiError(503, "overloaded", _NO_ROOM) from None
        finally:
            bodies.waiting.remove(freed)
        bodies.held, self._size = self._others + size, size
        if self._others >= _SHED_SAMPLES_AT * bodies.capacity:  # Each call for samples copies the body.
            self.shed = frozenset({"samples"})

    def release(self) -> None:
        if self._size:
            self._bodies.held, self._size = self._others, 0
            for freed in self._bodies.waiting:
                freed.set()

    @property
    def _others(self) -> int:
        return self._bodies.held - self._size
