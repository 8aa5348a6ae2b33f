"""What a request is served with: the parts that all requests share, and what is known of its sender."""

import math
import time
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace
from starlette.types import Scope

from dubito.calibration.calibration import Progress
from dubito.core.errors import ApiError
from dubito.core.records import Feedback
from dubito.core.store import Quota, Store
from dubito.policy.options import Options, read_options
from dubito.policy.plan import Plan
from dubito.scoring.flag_share import RecentScores
from dubito.server.auth import Authenticator, is_foreign_page
from dubito.server.client import Client
from dubito.server.load import Load
from dubito.server.policies import CompiledPolicy
from dubito.telemetry import Telemetry
from dubito.upstream.budget import Budget, DailyQuota
from dubito.upstream.pool import SampleCache
from dubito.upstream.prices import Prices
from dubito.upstream.stored import StoredReplies
from dubito.upstream.target import Caller
from dubito.upstream.transport import header, keys_in, without_credential
from dubito.upstream.upstream import Upstream
from dubito.wire.objects import Members


class Services(Struct, frozen=True, kw_only=True):
    """What the routes work with. A reload makes a new one, and a request keeps the one that it began with."""

    upstreams: Sequence[Upstream]
    prices: Prices
    auth: Authenticator
    store: Store
    stores_text: bool
    samples: SampleCache | None
    stored_replies: StoredReplies
    recent_scores: RecentScores
    telemetry: Telemetry
    load: Load
    is_loopback: bool
    """Only this machine can connect."""
    lends_credential: bool
    """An upstream is called with a key of Dubito's own."""
    allows_anonymous: bool
    is_ready: Callable[[], bool]
    progress: Callable[[Sequence[Feedback], float], Progress]
    """Tries to certify a bound on the error with these labels. It blocks."""


class RequestContext:
    """A request whose sender is known. Making one raises `ApiError` if the sender is not let in."""

    def __init__(self, services: Services, client: Client) -> None:
        self.services = services
        self.client = client
        self.began = time.time()
        self.model = ""
        """The one that the request names, once that is known."""
        self.tenant = services.auth.identify(client.headers)
        if self.tenant.key is not None:  # A key of Dubito's never goes upstream.
            client.key, client.headers = self.tenant.key, without_credential(client.headers)
        elif is_foreign_page(client.headers) and not welcomes_pages(services, client.scope):
            message = (
                "Another site's page may not use this Dubito. Give it one of `keys`, or set allow_anonymous."
            )
            raise ApiError(403, "foreign_origin", message)
        self.caller = Caller(services.upstreams, client.headers, self.tenant.caller)

    async def count_request(self) -> None:
        """Count it against its key's `requests_per_minute`, or raise a 429."""
        if (limit := self.tenant.requests_per_minute) is None:
            return
        minute, seconds = divmod(time.time(), 60)
        quota = Quota(f"requests:{self.tenant.key}:{minute:.0f}", limit, (minute + 2) * 60)
        if not await self.services.store.counters.take(quota, 1):
            wait = math.ceil(60 - seconds)
            message = f"This key has used its {limit:,} requests of this minute. Try again in {wait} s."
            raise ApiError(429, "rate_limit_exceeded", message, headers=((b"retry-after", b"%d" % wait),))

    def take_options(self, body: Members) -> Options | None:
        """Return the request's options, and take them out of `body`: OpenAI refuses unknown fields."""
        profile = header(self.client.headers, b"x-uncertainty-profile").decode("latin-1")
        has_any = profile or "uncertainty" in body
        return read_options(body.pop("uncertainty", None), profile) if has_any else None

    async def with_threshold(self, plan: Plan, compiled: CompiledPolicy, model: str) -> Plan:
        """Return the plan with the threshold that its `flag_share` comes to, if it has one."""
        rules = compiled.engine.scorer.rules
        return await self.services.recent_scores.with_threshold(plan, compiled.name, model, rules)

    async def plans(
        self, compiled: CompiledPolicy, options: Options | None, model: str
    ) -> tuple[Plan, Plan | None]:
        """Return the plan that decides, and under an enforcing policy the caller's, if that asks for more."""
        own, asked = compiled.plans(options)
        own = await self.with_threshold(own, compiled, model)
        return own, asked and replace(asked, threshold=own.threshold)

    def budget(self, plan: Plan) -> Budget:
        """Open the budget for its extra calls, within its key's daily quotas."""
        key, counters = self.tenant.key or "", self.services.store.counters
        tokens, dollars = self.tenant.extra_tokens_per_day, self.tenant.extra_cost_per_day
        daily = None if tokens is None else DailyQuota(counters, key, tokens)
        money = None if dollars is None else DailyQuota.of_money(counters, key, dollars)
        return Budget(plan.max_extra_tokens, daily, self.services.prices, money)


def welcomes_pages(services: Services, scope: Scope) -> bool:
    """Whether another site's page is let in without a key of Dubito's.

    Not where one could spend Dubito's key, or read and label the reports of callers who send none.
    """
    if services.allows_anonymous or not services.is_loopback:
        return True
    is_own_route = scope["path"].startswith("/v1/uncertainty")
    return not services.lends_credential and (not is_own_route or bool(keys_in(scope["headers"])))
