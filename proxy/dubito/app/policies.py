"""Policies and keys from their settings."""

import logging
from pathlib import Path

from dubito.app.engines import EnginePool
from dubito.calibration import file as calibration_file
from dubito.calibration.calibration import Calibration
from dubito.config.settings import DEFAULT, Settings
from dubito.core.errors import SetupError
from dubito.engine.observing import method_of
from dubito.policy.options import suggest
from dubito.policy.plan import Planner
from dubito.policy.policy import Policy
from dubito.server.gate import Gate, Tenant
from dubito.server.rules import Rule, Rulebook

log = logging.getLogger(__name__)


def rulebooks_of(settings: Settings, engines: EnginePool) -> dict[str, Rulebook]:
    def rule(name: str, policy: Policy, pattern: str | None = None) -> Rule:
        place = f"policies.{name}" + (f".models.{pattern}" if pattern else "")
        return _rule(settings, engines, name, policy, place)

    def rulebook(name: str, policy: Policy) -> Rulebook:
        usual = rule(name, policy)
        model = usual.plan.calibration and usual.plan.calibration.method.model
        if model and not policy.for_model(model).calibration:
            raise SetupError(
                f"policies.{name}.calibration would never be used, as a pattern under `models` takes its "
                f"model, '{model}'. Move it under that pattern"
            )
        return Rulebook(usual, [rule(name, own, pattern) for pattern, own in policy.models.items()])

    policies = {DEFAULT: settings.policy, **settings.policies}
    return {name: rulebook(name, policy) for name, policy in policies.items()}


def gate_of(settings: Settings, rulebooks: dict[str, Rulebook]) -> Gate:
    tenants = {
        given.key.get_secret_value(): Tenant(
            f"key:{name}",
            rulebooks[given.policy],
            name,
            given.requests_per_minute,
            given.extra_tokens_per_day,
        )
        for name, given in settings.keys.items()
    }
    return Gate(
        rulebooks[DEFAULT], tenants, settings.admin_key.get_secret_value() if settings.admin_key else None
    )


def _rule(settings: Settings, engines: EnginePool, name: str, policy: Policy, place: str) -> Rule:
    known = engines.registry.estimators
    for signal in policy.signals:
        if signal not in known:
            raise SetupError(f"{place}.signals names the unknown signal '{signal}'. {suggest(signal, known)}")
    key = settings.judge_key.get_secret_value() if settings.judge_key else None
    engine = engines.engine(*settings.judge_of(policy), key)
    calibration = _calibration(policy.calibration, place)
    rule = Rule(name, policy, Planner(policy, settings.max_samples, known, calibration), engine)
    if calibration and (
        why := calibration.unlike(method_of(rule.plan, calibration.method.model, engine.rules))
    ):
        problem = f"{policy.calibration} does not apply to {place} as it stands: {why}"
        if policy.enforces:  # Every answer would count as unscored.
            raise SetupError(f"{problem}. Change the policy, or calibrate again")
        log.warning("%s", problem)
    return rule


def _calibration(path: Path | None, place: str) -> Calibration | None:
    try:
        return calibration_file.decode(path.read_bytes(), str(path)) if path else None
    except OSError as error:
        raise SetupError(f"The calibration {path} of {place} cannot be read: {error.strerror}") from None
