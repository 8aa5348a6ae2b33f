"""Policies and keys from their settings."""

import logging
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from dubito.app.engines import EnginePool
from dubito.app.settings import DEFAULT, Settings
from dubito.calibration.fitted import FeatureGaps, PromptChain, decode, decode_fitted
from dubito.core.errors import SetupError
from dubito.core.judging import VERIFIER
from dubito.policy.options import AUTO, suggest
from dubito.policy.planner import FittedFiles, Planner
from dubito.policy.policy import Policy
from dubito.scoring.calibrated import method_of
from dubito.scoring.scorers import NEWEST, SCORERS
from dubito.server.auth import Authenticator, Tenant
from dubito.server.policies import CompiledPolicy, PolicySet

T = TypeVar("T")
log = logging.getLogger(__name__)


def policy_sets_of(settings: Settings, engines: EnginePool) -> dict[str, PolicySet]:
    """Compile each policy with its variants by model, or raise `SetupError`."""

    def rule(name: str, policy: Policy, pattern: str | None = None) -> CompiledPolicy:
        place = f"policies.{name}" + (f".models.{pattern}" if pattern else "")
        return _rule(settings, engines, name, policy, place)

    def policy_set(name: str, policy: Policy) -> PolicySet:
        usual = rule(name, policy)
        model = usual.plan.calibration and usual.plan.calibration.method.model
        if model and not policy.for_model(model).calibration:
            raise SetupError(
                f"policies.{name}.calibration would never be used, as a pattern under `models` takes its "
                f"model, '{model}'. Move it under that pattern"
            )
        return PolicySet(usual, [rule(name, own, pattern) for pattern, own in policy.models.items()])

    policies = {DEFAULT: settings.policy, **settings.policies}
    return {name: policy_set(name, policy) for name, policy in policies.items()}


def authenticator_of(settings: Settings, policy_sets: dict[str, PolicySet]) -> Authenticator:
    """Build the authenticator that maps each key to its tenant."""
    tenants = {
        given.key.get_secret_value(): Tenant(
            f"key:{name}",
            policy_sets[given.policy],
            name,
            given.requests_per_minute,
            given.extra_tokens_per_day,
            given.extra_cost_per_day,
        )
        for name, given in settings.keys.items()
    }
    teams = {
        given.review_key.get_secret_value(): tenants[given.key.get_secret_value()]
        for given in settings.keys.values()
        if given.review_key
    }
    admin_key = settings.admin_key.get_secret_value() if settings.admin_key else None
    return Authenticator(policy_sets[DEFAULT], tenants, admin_key, teams)


def _rule(settings: Settings, engines: EnginePool, name: str, policy: Policy, place: str) -> CompiledPolicy:
    key = settings.judge_key.get_secret_value() if settings.judge_key else None
    fitted = _fitted(policy, place)
    judge, judge_model = settings.judge_of(policy)
    engine = engines.engine(_scorer(policy, fitted, place), judge, judge_model, key)
    is_set = {
        "judge: verifier": judge == VERIFIER,
        "second_opinion": policy.second_opinion,
        "witnesses": policy.witnesses,
        "stream: sentences": policy.releases_sentences,
        "context: auto": policy.context == AUTO,
    }
    newer = next((setting for setting, value in is_set.items() if value), None)
    if newer and not engine.scorer.has_verifier:
        chosen = f"scorer {engine.scorer.version}" + ("" if policy.scorer else ", as its calibration does")
        raise SetupError(f"{newer} needs scorer 2, and {place} uses {chosen}. Remove one of the two")
    known = engine.registry.estimators
    for signal in policy.signals:
        if signal not in known:
            raise SetupError(f"{place}.signals names the unknown signal '{signal}'. {suggest(signal, known)}")
    rule = CompiledPolicy(name, policy, Planner(policy, settings.max_samples, known, fitted), engine)
    if (calibration := fitted.calibration) and (
        why := calibration.unlike(method_of(rule.plan, calibration.method.model, engine.scorer))
    ):
        problem = f"{policy.calibration} does not apply to {place} as it stands: {why}"
        if policy.enforces:  # Every answer would count as unscored.
            raise SetupError(f"{problem}. Change the policy, or calibrate again")
        log.warning("%s", problem)
    return rule


def _scorer(policy: Policy, fitted: FittedFiles, place: str) -> int:
    """The policy's own, else its calibration's, else the newest."""
    known = " and ".join(map(str, SCORERS))
    if policy.scorer is not None and policy.scorer not in SCORERS:
        raise SetupError(f"{place}.scorer is {policy.scorer}, and this Dubito has the scorers {known}")
    if fitted.calibration and (version := fitted.calibration.method.scorer) not in SCORERS:
        raise SetupError(f"{policy.calibration} is for scorer {version}, which this Dubito lacks. Upgrade it")
    return policy.scorer or (fitted.calibration.method.scorer if fitted.calibration else NEWEST.version)


def _fitted(policy: Policy, place: str) -> FittedFiles:
    def read(setting: str, decode: Callable[[bytes, str], T]) -> T | None:
        path = getattr(policy, setting)
        try:
            return decode(path.read_bytes(), str(path)) if path else None
        except OSError as error:
            raise SetupError(f"The {setting} {path} of {place} cannot be read: {error.strerror}") from None

    return FittedFiles(
        read("calibration", decode),
        read("feature_gaps", partial(decode_fitted, kind=FeatureGaps, command="dubito fit feature-gaps")),
        read("prompts", partial(decode_fitted, kind=PromptChain, command="dubito fit textual-bayes")),
    )
