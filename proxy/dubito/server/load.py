"""Under overload, give up the model judge, then samples, and only then requests."""

from dubito.core.errors import ApiError

_SHED_JUDGE_AT = 0.5
_SHED_SAMPLES_AT = 0.75


class Load:
    """Entering admits a request, and tells it what to go without."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.in_flight = 0
        self.admitted = 0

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
