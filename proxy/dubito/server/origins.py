"""A browser lets any site's page send requests to loopback, where Dubito may ask for no key."""

from urllib.parse import urlsplit

from dubito.server.hosting import is_loopback
from dubito.upstream.transport import Headers, header

_RELAYED = frozenset({b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip"})


def is_foreign_page(headers: Headers) -> bool:
    origin = header(headers, b"origin")
    return bool(origin) and not _names_loopback(origin)


def is_local_visit(headers: Headers) -> bool:
    """Not through another proxy, nor by a site's own name that it has pointed at loopback."""
    is_relayed = any(name in _RELAYED for name, _ in headers)
    return (
        _names_loopback(b"//" + header(headers, b"host")) and not is_relayed and not is_foreign_page(headers)
    )


def _names_loopback(url: bytes) -> bool:
    try:
        return is_loopback(urlsplit(url.decode("latin-1")).hostname or "")
    except ValueError:
        return False
