import logging

import pytest
from blockbuster import blockbuster_ctx


@pytest.fixture(autouse=True)
def no_blocking_and_no_swallowed_faults(caplog):
    """Dubito survives its own bugs by logging them, so an error in the log fails the test."""
    with blockbuster_ctx("dubito") as guard:
        # Locks guard bookkeeping in logging and executors, and are never held across I/O.
        guard.functions["threading.Lock.acquire"].deactivate()
        yield
    errors = [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]
    assert [record.getMessage() for record in errors if record.name.startswith(("dubito", "asyncio"))] == []
