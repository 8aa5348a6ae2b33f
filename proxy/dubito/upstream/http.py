"""The transport for anything that speaks HTTP: a remote server, or a worker process."""

import os
import re
from collections.abc import Callable
from urllib.parse import parse_qsl, urlsplit

import aiohttp
from yarl import URL

from dubito.core.errors import ApiError
from dubito.upstream.http_proxy import proxy_for
from dubito.upstream.transport import Call, Headers
from dubito.workers.process import Worker

EXTRA_CONNECTIONS = 1024

# How long to wait for an answer is the client's business: it can leave, and that cancels the call.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=10)
# vLLM drops an idle connection after five seconds. Reusing one just then would fail a good request.
_IDLE_SECONDS = 4
_MAX_HEADER_BYTES = 64 * 1024
_PROXY_REFUSES = 407
_AZURE_TAIL = re.compile(r"(/openai)?(/v1|/deployments/[^/]+)?$")


class Address:
    """A base URL as SDKs take it."""

    def __init__(self, base_url: str) -> None:
        parts = urlsplit(str(URL(base_url)))
        self.host = parts.hostname or ""
        self.origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self._base = self.origin + parts.path.rstrip("/")
        self._azure_root = self.origin + _AZURE_TAIL.sub("", parts.path.rstrip("/"), count=1)
        self._query = parts.query

    def url_of(self, route: str) -> URL:
        """Return a route's URL. Azure's clients send the path from `/openai` on, and others from `/v1`."""
        url = self._base + route[3:] if route.startswith("/v1") else self._azure_root + route
        if self._query:
            given = dict(parse_qsl(route.partition("?")[2]))
            for pair in self._query.split("&"):
                if pair.partition("=")[0] not in given:
                    url += ("&" if "?" in url else "?") + pair
        return URL(url, encoded=True)


class HttpReply:
    def __init__(self, response: aiohttp.ClientResponse, on_close: Callable[[], None] | None) -> None:
        self.status = response.status
        self.headers: Headers = [(name.lower(), value) for name, value in response.raw_headers]
        self._response = response
        self._on_close = on_close

    async def read_some(self) -> bytes:
        try:
            return await self._response.content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            raise ApiError(502, "upstream_interrupted", "The upstream's reply broke off.") from None

    def close(self) -> None:
        # A connection with an unread body is closed, which is how the upstream learns to stop generating.
        self._response.release()
        if self._on_close:
            self._on_close()
            self._on_close = None


class _PooledTransport:
    """Clients' calls and extra calls use separate connections, so that samples cannot starve answers."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self._extra_calls = 0

    @property
    def is_busy(self) -> bool:
        return self._extra_calls >= EXTRA_CONNECTIONS

    async def _send(self, call: Call, address: Address, proxy: URL | None) -> HttpReply:
        if (session := self._sessions.get(call.is_extra)) is None:
            session = self._sessions[call.is_extra] = _session(EXTRA_CONNECTIONS if call.is_extra else 0)
        self._extra_calls += call.is_extra
        reply = None
        try:
            response = await session.request(
                call.method,
                address.url_of(call.route),
                headers=[(name.decode("latin-1"), _header_text(value)) for name, value in call.headers],
                data=call.body or None,
                proxy=proxy,
                allow_redirects=False,
                auto_decompress=not call.is_opaque,
            )
            if proxy and response.status == _PROXY_REFUSES:  # The client would take it for its own proxy's.
                response.release()
                raise aiohttp.ClientHttpProxyError(response.request_info, (), status=response.status)
            reply = HttpReply(response, self._end_extra_call if call.is_extra else None)
            return reply
        except (aiohttp.ClientError, OSError) as error:
            raise ApiError(502, "upstream_unreachable", self._failure(error, proxy)) from None
        finally:
            if reply is None and call.is_extra:
                self._end_extra_call()

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    def _failure(self, error: Exception, proxy: URL | None) -> str:
        if proxy is None:
            return f"{self._name} {_what_happened(error)}."
        through = f"{self._name} is reached through the proxy at {proxy.origin()}"
        if isinstance(error, aiohttp.ClientHttpProxyError):
            advice = ": check the user and password in its URL" if error.status == _PROXY_REFUSES else ""
            return f"{through}, which answered {error.status}{advice}."
        if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientConnectorDNSError):
            return f"{through}, which {_what_happened(error)}."
        return f"{through}, and one of them {_what_happened(error)}."

    def _end_extra_call(self) -> None:
        self._extra_calls -= 1


class HttpTransport(_PooledTransport):
    """A `Transport` to a remote server."""

    def __init__(self, address: Address) -> None:
        super().__init__(f"The upstream at {address.origin}")
        self._address = address
        self._proxy = proxy_for(URL(address.origin))

    async def send(self, call: Call) -> HttpReply:
        return await self._send(call, self._address, self._proxy)

    async def start(self) -> None:
        """Nothing to do: Dubito makes no call until a client does."""


class WorkerTransport(_PooledTransport):
    """A `Transport` to a child process, whose address changes when it restarts."""

    def __init__(self, worker: Worker) -> None:
        super().__init__(worker.name)
        self._worker = worker

    async def send(self, call: Call) -> HttpReply:
        return await self._send(call, Address(await self._worker.url()), None)

    async def start(self) -> None:
        await self._worker.start()

    async def close(self) -> None:
        await super().close()
        await self._worker.close()


def _session(limit: int) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=limit, keepalive_timeout=_IDLE_SECONDS),
        timeout=_TIMEOUT,
        cookie_jar=aiohttp.DummyCookieJar(),  # Callers must not share cookies.
        skip_auto_headers=("accept-encoding", "content-type", "user-agent", "accept"),
        max_line_size=_MAX_HEADER_BYTES,
        max_field_size=_MAX_HEADER_BYTES,
    )


def _header_text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def _what_happened(error: Exception) -> str:
    """The cause in our own words: aiohttp's messages can hold the URL, and with it a secret."""
    if isinstance(error, aiohttp.ClientSSLError):
        return "failed the TLS handshake: check its certificate, and that it speaks https"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "is unreachable: its host name is unknown"
    if isinstance(error, TimeoutError):
        return "is unreachable: connecting timed out"
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = os.strerror(error.errno).lower() if error.errno else "it refused to connect"
        return f"is unreachable: {cause}"
    return "closed the connection without a valid reply"
