"""What the routes work with."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from dubito.engine.scoring import Engine
from dubito.policy.plan import Plan, Planner
from dubito.server.ledger import Ledger
from dubito.server.load import Load
from dubito.store.reports import ReportStore
from dubito.telemetry.metrics import Metrics
from dubito.upstream.upstream import Upstream


class Services(Struct, frozen=True):
    upstreams: Sequence[Upstream]
    engine: Engine
    planner: Planner
    default_plan: Plan
    judge_model: str | None
    """The model to consult, if not the one that answered."""
    store: ReportStore
    ledger: Ledger
    metrics: Metrics
    load: Load
    is_ready: Callable[[], bool]
