"""A request whose sender is known."""

import time

from dubito.core.errors import ApiError
from dubito.policy.options import Options, read_options
from dubito.policy.plan import Plan
from dubito.server.client import Client
from dubito.server.gate import count_request
from dubito.server.origins import is_foreign_page
from dubito.server.services import Services
from dubito.upstream.account import DailyQuota
from dubito.upstream.budget import Budget
from dubito.upstream.caller import Caller
from dubito.upstream.headers import keys_in, without_credential
from dubito.upstream.transport import header
from dubito.wire.objects import Members


class RequestContext:
    def __init__(self, services: Services, client: Client) -> None:
        self.services = services
        self.client = client
        self.began = time.time()
        self.tenant = services.gate.identify(client.headers)
        if self.tenant.key is not None:  # A key of Dubito's never goes upstream.
            client.key, client.headers = self.tenant.key, without_credential(client.headers)
        elif is_foreign_page(client.headers) and not _welcomes_pages(services, client):
            message = (
                "Another site's page may not use this Dubito. Give it one of `keys`, or set allow_anonymous."
            )
            raise ApiError(403, "foreign_origin", message)
        self.caller = Caller(services.upstreams, client.headers, self.tenant.caller)

    async def count(self) -> None:
        await count_request(self.tenant, self.services.store.counters)

    def take_options(self, body: Members) -> Options | None:
        """Out of `body`: OpenAI refuses fields that it does not know."""
        profile = header(self.client.headers, b"x-uncertainty-profile").decode("latin-1")
        has_any = profile or "uncertainty" in body
        return read_options(body.pop("uncertainty", None), profile) if has_any else None

    def budget(self, plan: Plan) -> Budget:
        key, tokens = self.tenant.key, self.tenant.extra_tokens_per_day
        account = (
            None if key is None or tokens is None else DailyQuota(self.services.store.counters, key, tokens)
        )
        return Budget(plan.max_extra_tokens, account)


def _welcomes_pages(services: Services, client: Client) -> bool:
    """Not where one could spend Dubito's key, or read and label the reports of callers who send none."""
    if services.allows_anonymous or not services.is_loopback:
        return True
    is_own_route = client.scope["path"].startswith("/v1/uncertainty")
    return not services.lends_credential and (not is_own_route or bool(keys_in(client.headers)))
