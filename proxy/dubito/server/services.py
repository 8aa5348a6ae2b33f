"""What the routes work with."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from dubito.core.store import Store
from dubito.server.gate import Authenticator
from dubito.server.load import Load
from dubito.telemetry import Telemetry
from dubito.upstream.reuse import SampleCache
from dubito.upstream.upstream import Upstream


class Services(Struct, frozen=True, kw_only=True):
    """A reload makes a new one. A request keeps the one that it began with."""

    upstreams: Sequence[Upstream]
    gate: Authenticator
    store: Store
    stores_text: bool
    samples: SampleCache | None
    telemetry: Telemetry
    load: Load
    is_loopback: bool
    """Only this machine can connect."""
    lends_credential: bool
    """An upstream is called with a key of Dubito's own."""
    allows_anonymous: bool
    is_ready: Callable[[], bool]
