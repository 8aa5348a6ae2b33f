"""The forward proxy that the environment names for an upstream, by the rules that OpenAI's SDK follows."""

import contextlib
import logging
import urllib.request
from ipaddress import ip_address, ip_network

from yarl import URL

from dubito.core.errors import SetupError

log = logging.getLogger(__name__)

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def proxy_for(upstream: URL) -> URL | None:
    """Return an upstream's proxy, if it has one, or raise `SetupError`. The URL may hold a password."""
    named = urllib.request.getproxies()
    scheme = upstream.scheme if upstream.scheme in named else "all"
    if scheme not in named or _is_exempt(upstream, named.get("no", "")):
        return None
    variable, given = f"{scheme.upper()}_PROXY", named[scheme]
    try:
        proxy = URL(given if "://" in given else f"http://{given}")
    except ValueError:
        proxy = URL()
    # With a bare "/", "?" or "#" in a password, its start would be taken for the host or the port, and shown.
    if not proxy.host or "@" in proxy.raw_path_qs + proxy.raw_fragment:
        raise SetupError(f"{variable} is not a valid URL. A password in it must be percent-encoded.")
    if proxy.scheme not in ("http", "https"):
        problem = (
            f"{variable} names {proxy.origin()}, but Dubito can use only an HTTP proxy. "
            f"Name one in {upstream.scheme.upper()}_PROXY, or add {upstream.host} to NO_PROXY."
        )
        if scheme != "all":
            raise SetupError(problem)
        # Desktops set ALL_PROXY for every program, and a Dubito that serves there must keep starting.
        log.warning("%s Until then it is called directly.", problem)
        return None
    return proxy.with_user(_as_latin1(proxy.user)).with_password(_as_latin1(proxy.password))


def _is_exempt(upstream: URL, no_proxy: str) -> bool:
    host = upstream.raw_host or ""
    return (
        host in _LOOPBACK
        or bool(urllib.request.proxy_bypass(host))  # It also knows the settings of macOS and Windows.
        or any(_names(entry.strip().lower(), upstream) for entry in no_proxy.split(","))
    )


def _names(entry: str, upstream: URL) -> bool:
    """Whether an entry of `NO_PROXY` covers it. urllib misses ports, schemes, stars and networks."""
    with contextlib.suppress(ValueError):
        return ip_address(upstream.host or "") in ip_network(entry, strict=False)
    scheme, _, pattern = entry.rpartition("://")
    host = upstream.host_subcomponent
    names = (f".{host}", f".{host}:{upstream.port}")
    ending = pattern.rstrip("/").lstrip("*.")
    is_named = pattern == "*" or any(name.endswith(f".{ending}") for name in names if ending)
    return is_named and scheme in ("", "all", upstream.scheme)


def _as_latin1(text: str | None) -> str | None:
    """aiohttp sends a proxy's credential in Latin-1, and the SDKs in UTF-8."""
    return text and text.encode().decode("latin-1")
