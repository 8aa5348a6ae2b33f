"""Take up new settings when their files change, without dropping a request."""

import asyncio
import contextlib
import logging
from collections.abc import Mapping
from pathlib import Path

from dubito.app.loading import config_file, files_behind, load_as_written, require_servable
from dubito.app.settings import Settings
from dubito.app.wiring import Dubito
from dubito.core.errors import SetupError
from dubito.workers.failures import log_failure

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_FIXED_AT_START = (
    *("host", "port", "probe_host", "probe_port", "store", "retention_hours", "workers"),
    *("max_requests", "max_megabytes_in_flight", "shutdown_seconds", "log_format"),
)

_Stamps = dict[Path, tuple[int, int, int] | None]


class Reloader:
    """Reloads a running proxy's settings when their files change, or when asked."""

    def __init__(
        self, dubito: Dubito, flags: Mapping[str, object], file: Path | None, loaded: _Stamps | None = None
    ) -> None:
        """`loaded` are the files' stamps from when the settings were read, if that was earlier."""
        self._dubito = dubito
        self._flags = flags
        self._file = config_file(file)
        self._asked = asyncio.Event()
        self._loaded = loaded or self._stamps()

    def ask(self) -> None:
        self._asked.set()

    async def watch(self) -> None:
        before = self._loaded
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), _POLL_SECONDS)
            now = await asyncio.to_thread(self._stamps)
            # Only once the files have stood still, since half of one may be valid and lack a policy.
            if self._asked.is_set() or now == before != self._loaded:
                self._asked.clear()
                await self.reload()
                # What changed meanwhile still counts as changed.
                watched = await asyncio.to_thread(self._stamps)
                self._loaded = {path: now.get(path, stamp) for path, stamp in watched.items()}
            before = now

    async def reload(self) -> bool:
        try:
            await self._reload()
        except SetupError as error:
            log.warning("The settings were not reloaded, and the old ones still hold. %s", error)
        except Exception as error:  # noqa: BLE001 - the old settings keep serving
            log_failure("Reloading", error)
        else:
            log.warning("The settings were reloaded")
            self._dubito.telemetry.record_reload(True)
            return True
        self._dubito.telemetry.record_reload(False)
        return False

    async def _reload(self) -> None:
        old = self._dubito.settings
        new, written = await asyncio.to_thread(load_as_written, self._flags, self._file)
        fixed = {
            name: getattr(old, name) for name in _FIXED_AT_START if getattr(old, name) != getattr(new, name)
        }
        new = new.model_copy(update=fixed)
        require_servable(new)
        await self._dubito.reload(new, written)
        if fixed:
            log.warning("A restart is needed to change %s", ", ".join(fixed))

    def _stamps(self) -> _Stamps:
        return stamps_of(self._dubito.settings, self._file)


def stamps_of(settings: Settings, file: Path | None) -> _Stamps:
    """Return what tells the present state of the settings' files from a later one."""
    return {path: _stamp(path) for path in files_behind(settings, config_file(file))}


def _stamp(path: Path) -> tuple[int, int, int] | None:
    """Through links, which is how Kubernetes swaps a mounted file."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
