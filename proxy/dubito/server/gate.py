"""Who is asking: the holder of a configured key, the operator, or anyone."""

import hashlib
import hmac
import math
import time
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from dubito.core.errors import ApiError
from dubito.core.store import Counters, Quota
from dubito.server.rules import PolicySet
from dubito.upstream.headers import caller_of, keys_in
from dubito.upstream.transport import Headers

_CHALLENGE = ((b"www-authenticate", b"Bearer"),)


class Tenant(Struct, frozen=True):
    caller: str
    """Whose its reports and caches are. By a key's name, so that they outlive its rotation."""
    rulebook: PolicySet
    key: str | None = None
    """The name of its key, if that is one of Dubito's."""
    requests_per_minute: int | None = None
    extra_tokens_per_day: int | None = None


class Authenticator:
    def __init__(self, default: PolicySet, tenants: Mapping[str, Tenant], admin_key: str | None) -> None:
        """`tenants` are by their secret key."""
        self.has_keys = bool(tenants)
        self.has_admin_key = admin_key is not None
        self.enforces = default.enforces
        """For callers with no key."""
        self._anyone = Tenant("", default)
        self._admin = Tenant("admin", default, "admin")
        known = {**tenants, admin_key: self._admin} if admin_key else tenants
        self._tenants = [(_digest(key.encode()), tenant) for key, tenant in known.items()]

    def identify(self, headers: Headers) -> Tenant:
        if tenant := self._holder(headers):
            return tenant
        if not self.has_keys:
            return replace(self._anyone, caller=caller_of(headers))
        problem = "The API key is not one of" if keys_in(headers) else "Send an API key: one of"
        raise ApiError(401, "invalid_api_key", f"{problem} this Dubito's keys.", headers=_CHALLENGE)

    def is_admin(self, headers: Headers) -> bool:
        return self._holder(headers) is self._admin

    def _holder(self, headers: Headers) -> Tenant | None:
        """Every key is compared, as a digest, so that the time taken says nothing about any of them."""
        given = [_digest(key) for key in keys_in(headers)] if self._tenants else []
        found = [
            tenant for known, tenant in self._tenants for key in given if hmac.compare_digest(known, key)
        ]
        return found[0] if found else None


async def count_request(tenant: Tenant, counters: Counters) -> None:
    if (limit := tenant.requests_per_minute) is None:
        return
    minute, seconds = divmod(time.time(), 60)
    if not await counters.take(Quota(f"requests:{tenant.key}:{minute:.0f}", limit, (minute + 2) * 60), 1):
        wait = math.ceil(60 - seconds)
        message = f"This key has used its {limit:,} requests of this minute. Try again in {wait} s."
        raise ApiError(429, "rate_limit_exceeded", message, headers=((b"retry-after", b"%d" % wait),))


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
