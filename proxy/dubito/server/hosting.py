"""Listen on a port, and run an ASGI app there under uvicorn."""

import asyncio
import contextlib
import errno
import ipaddress
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable, Container, Coroutine, Iterator
from typing import Any

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from dubito.core.errors import SetupError

_STOPS = signal.SIGINT, signal.SIGTERM
_BACKLOG = 4096
# Longer than the minute after which load balancers drop an idle connection, so that they drop it first.
_KEEP_ALIVE_SECONDS = 75
_WRITE_SECONDS = 60
_LAST_WORDS_SECONDS = 2


def listen(host: str, port: int) -> socket.socket:
    """Open a listening socket, or raise `SetupError`."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise SetupError(f"Port {port} is in use on {host}. Choose another with --port") from None
        reason = getattr(error, "strerror", None) or error
        raise SetupError(f"Cannot listen on {host} port {port}: {reason}") from None
    # Only with its protocol named does asyncio turn off Nagle's algorithm, which would delay each reply.
    return socket.socket(family, kind, protocol, listener.detach())


def is_loopback(host: str) -> bool:
    """Whether a host name or address means this machine alone."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def url_of(listener: socket.socket) -> str:
    """Return the URL that a socket listens at."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def allow_many_connections() -> None:
    """Raise the limit on open files. Each request holds several sockets, and the usual limit is 1,024."""
    if sys.platform != "win32":
        import resource

        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (10_240 if hard < 0 else hard, hard))


class _Connection(HttpToolsProtocol):
    """A connection that is dropped once its client stops reading, which frees its slot and its buffer."""

    _stalled: asyncio.TimerHandle | None = None

    def pause_writing(self) -> None:
        super().pause_writing()
        self._drop_unless_below(sys.maxsize)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_watching()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_watching()

    def _drop_unless_below(self, earlier: int) -> None:
        if (unsent := self.transport.get_write_buffer_size()) < earlier:
            self._stalled = self.loop.call_later(_WRITE_SECONDS, self._drop_unless_below, unsent)
        else:
            self.transport.abort()

    def _stop_watching(self) -> None:
        if self._stalled:
            self._stalled.cancel()


class Server(uvicorn.Server):
    """uvicorn with Dubito's settings. Set `should_exit` to stop it once running replies have finished."""

    def __init__(self, app: ASGIApp, shutdown_seconds: int) -> None:
        async def serve_request(scope: Scope, receive: Receive, send: Send) -> None:
            # Only a shutdown cancels a request, and uvicorn would log a traceback for each.
            with contextlib.suppress(asyncio.CancelledError):
                await app(scope, receive, send)

        config = uvicorn.Config(
            serve_request,
            http=_Connection,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,  # The upstream's own pass through.
            date_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=shutdown_seconds,
        )
        super().__init__(config)

    async def serve_until_stopped(
        self,
        listener: socket.socket,
        beside: Coroutine[Any, Any, None],
        on_signal: Callable[[], None] = lambda: None,
        forcing: Container[int] = _STOPS,
    ) -> None:
        """Serve until a signal comes, or until `beside` fails, such as the loading of a model.

        A second signal ends streams too, if it is one of `forcing`.
        """
        loop = asyncio.get_running_loop()

        def stop(number: int) -> None:
            self.force_exit |= self.should_exit and number in forcing
            self.should_exit = True
            on_signal()

        def stop_if_failed(task: asyncio.Task[None]) -> None:
            self.should_exit |= not task.cancelled() and task.exception() is not None

        for number in _STOPS:
            signal.signal(number, lambda got, _: loop.call_soon_threadsafe(stop, got))
        task = asyncio.create_task(beside)
        task.add_done_callback(stop_if_failed)
        await self.serve([listener])
        if task.done():
            task.result()
        task.cancel()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Let requests that are cut off tell their clients so, before the store and the upstreams close."""
        await super().shutdown(sockets)
        if cut := set(self.server_state.tasks):
            if self.force_exit:  # Only when the time runs out does uvicorn cancel them.
                for task in cut:
                    task.cancel()
            await asyncio.wait(cut, timeout=_LAST_WORDS_SECONDS)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again on its way out, before the store is written and closed."""
        yield


@contextlib.asynccontextmanager
async def serving(app: ASGIApp, listener: socket.socket) -> AsyncIterator[None]:
    """Serve beside other work, and stop with it."""
    server = Server(app, shutdown_seconds=0)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await task
