"""Who is asking: the holder of a configured key, the operator, anyone, or another site's page."""

import hashlib
import hmac
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from dubito.core.errors import ApiError
from dubito.server.hosting import is_loopback
from dubito.server.policies import PolicySet
from dubito.upstream.transport import Headers, caller_of, header, keys_in

_CHALLENGE = ((b"www-authenticate", b"Bearer"),)
_RELAYED = frozenset({b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip"})


class Tenant(Struct, frozen=True):
    """Who sent a request, with their policies and limits."""

    caller: str
    """Whose its reports and caches are. By a key's name, so that they outlive its rotation."""
    policies: PolicySet
    key: str | None = None
    """The name of its key, if that is one of Dubito's."""
    requests_per_minute: int | None = None
    extra_tokens_per_day: int | None = None
    extra_cost_per_day: float | None = None


class Authenticator:
    """Tells from a request's API key which tenant sent it."""

    def __init__(
        self,
        default: PolicySet,
        tenants: Mapping[str, Tenant],
        admin_key: str | None,
        teams: Mapping[str, Tenant],
    ) -> None:
        """`tenants` are listed by their secret key, and `teams` by the key of their reviewers."""
        self._teams = [(_digest(key.encode()), tenant) for key, tenant in teams.items()]
        self.has_keys = bool(tenants)
        self.has_page_keys = admin_key is not None or bool(teams)
        self.enforces = default.enforces
        """For callers with no key."""
        self._anyone = Tenant("", default)
        self._admin = Tenant("admin", default, "admin")
        known = {**tenants, admin_key: self._admin} if admin_key else tenants
        self._tenants = [(_digest(key.encode()), tenant) for key, tenant in known.items()]

    def identify(self, headers: Headers) -> Tenant:
        """Return the sender, or raise a 401 if keys are configured and it holds none."""
        if tenant := _holder(self._tenants, headers):
            return tenant
        if not self.has_keys:
            return replace(self._anyone, caller=caller_of(headers))
        problem = "The API key is not one of" if keys_in(headers) else "Send an API key: one of"
        raise ApiError(401, "invalid_api_key", f"{problem} this Dubito's keys.", headers=_CHALLENGE)

    def is_admin(self, headers: Headers) -> bool:
        return _holder(self._tenants, headers) is self._admin

    def team_of(self, headers: Headers) -> Tenant | None:
        """Return the tenant whose review key a request has. That key is good for the web page alone."""
        return _holder(self._teams, headers)


def _holder(tenants: Sequence[tuple[bytes, Tenant]], headers: Headers) -> Tenant | None:
    """Every key is compared, as a digest, so that the time taken says nothing about any of them."""
    given = [_digest(key) for key in keys_in(headers)] if tenants else []
    found = [tenant for known, tenant in tenants for key in given if hmac.compare_digest(known, key)]
    return found[0] if found else None


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()


def is_foreign_page(headers: Headers) -> bool:
    """Whether another site's page sent it. Browsers let those reach loopback, where no key may be needed."""
    origin = header(headers, b"origin")
    return bool(origin) and not _names_loopback(origin)


def is_local_request(headers: Headers) -> bool:
    """Whether it comes from this machine: not through a proxy, nor by a name pointed at loopback."""
    is_relayed = any(name in _RELAYED for name, _ in headers)
    return (
        _names_loopback(b"//" + header(headers, b"host")) and not is_relayed and not is_foreign_page(headers)
    )


def _names_loopback(url: bytes) -> bool:
    try:
        return is_loopback(urlsplit(url.decode("latin-1")).hostname or "")
    except ValueError:
        return False
