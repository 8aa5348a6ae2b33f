"""Policies, made ready to serve."""

import random
from collections.abc import Sequence
from fnmatch import fnmatchcase

from dubito.core.errors import ApiError
from dubito.policy.options import Options
from dubito.policy.plan import Plan
from dubito.policy.planner import Planner
from dubito.policy.policy import Policy
from dubito.scoring.engine import Engine
from dubito.upstream.access import UpstreamAccess
from dubito.upstream.budget import Budget
from dubito.upstream.exchange import Exchange
from dubito.upstream.target import Caller


class CompiledPolicy:
    """A policy with the planner and the engine that carry it out."""

    def __init__(self, name: str, policy: Policy, planner: Planner, engine: Engine) -> None:
        self.name = name
        self.policy = policy
        self.planner = planner
        self.engine = engine
        self.plan = planner.plan(Options())

    def plans(self, options: Options | None) -> tuple[Plan, Plan | None]:
        """Return the plan that decides, and under an enforcing policy the caller's, if that asks for more."""
        if options is None:
            return self._at_sample_rate(self.plan), None
        if self.policy.enforces:
            return self._at_sample_rate(self.plan), self.planner.tightened(options)
        plan = self.planner.plan(options)
        is_insisted_on = (
            options.profile or options.samples is not None or options.witnesses or options.asks_why
        )
        return plan if is_insisted_on else self._at_sample_rate(plan), None

    def access(
        self, caller: Caller, model: str, budget: Budget, exchange: Exchange | None, named: str = ""
    ) -> UpstreamAccess:
        """Return the models that scoring may call. `exchange` is None if no upstream serves `model`.

        `named` is the model that the caller asked for, if the answer is another's.
        """
        judges = self.engine.judges
        judging = (judges.model_name if judges.from_auxiliary else None) or model
        return UpstreamAccess(
            caller, budget, exchange, named or model, judging, self.policy.clarifier_model or model
        )

    def _at_sample_rate(self, plan: Plan) -> Plan:
        is_left_out = plan.profile != "off" and random.random() >= self.policy.sample_rate
        return plan.without_extra_calls() if is_left_out else plan


class PolicySet:
    """A named policy and its variants for particular models."""

    def __init__(self, usual: CompiledPolicy, variants: Sequence[CompiledPolicy] = ()) -> None:
        self.compiled = [usual, *variants]
        self.enforces = any(each.policy.enforces for each in self.compiled)

    def allows(self, route: str) -> bool:
        """Whether the operator opened a route. Forwarded requests may name no model, so all policies must."""
        enforcing = (each.policy for each in self.compiled if each.policy.enforces)
        return all(any(fnmatchcase(route, own) for own in policy.allow_routes) for policy in enforcing)

    def for_model(self, model: str, deployment: str | None = None) -> CompiledPolicy:
        """Return a model's policy. Azure obeys the path and others `model`, so neither escapes the other."""
        if len(self.compiled) == 1:
            return self.compiled[0]
        by_model, by_path = self._matching(model), self._matching(deployment or model)
        if by_model is by_path or not by_model.policy.enforces:
            return by_path
        if not by_path.policy.enforces:
            return by_model
        message = "The path and `model` name models with different policies. Name the same one in both."
        raise ApiError(400, "invalid_request", message, "model")

    def _matching(self, model: str) -> CompiledPolicy:
        policy = self.compiled[0].policy.for_model(model)
        return next(each for each in self.compiled if each.policy is policy)
