"""Give memory back to the system after a burst of requests."""

import asyncio
import ctypes
import gc
import sys

from dubito.server.load import Load

_CHECK_SECONDS = 3


async def tidy_when_idle(load: Load) -> None:
    """Free memory whenever traffic pauses, or a sidecar would keep the footprint of its busiest moment."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    seen = tidied = load.admitted
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        if not load.in_flight and load.admitted == seen != tidied:
            tidied = seen
            gc.collect()
            if trim:
                trim(0)
        seen = load.admitted
