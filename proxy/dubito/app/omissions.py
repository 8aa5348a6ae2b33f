"""Refuse new settings that loosen enforcement by what they leave out, as an emptied or cut file does."""

from collections.abc import Callable, Iterator, Set
from fnmatch import fnmatchcase

from dubito.app.loading import Values
from dubito.app.settings import DEFAULT, Settings
from dubito.core.errors import SetupError
from dubito.policy.options import AUTO, PROFILES
from dubito.policy.policy import Policy

# Their defaults let no more through. Any other setting, a future one too, has to stay stated.
_MAY_GO = frozenset(
    {
        *("models", "on_unscored", "if_still_flagged", "allow_routes", "sample_rate", "white_box"),
        *("abstain_text", "escalate_to", "explain", "demonstrations", "clarifier_model", "max_questions"),
        *("sampling", "scorer", "stream", "live_claims", "redact_marker"),
    }
)
_IS_NO_LAXER: dict[str, Callable[[Policy, Policy], bool]] = {
    "action": lambda old, new: new.enforces,
    "profile": lambda old, new: PROFILES.index(new.profile) >= PROFILES.index(old.profile),
    "context": lambda old, new: not old.context or new.context is True or _stays_auto(old, new),
    # A calibration and a threshold may take each other's place.
    "threshold": lambda old, new: new.threshold <= old.threshold or new.calibration is not None,
    "calibration": lambda old, new: "threshold" in new.model_fields_set - old.model_fields_set,
    "judge_model": lambda old, new: new.judge != old.judge,
    "deadline_ms": lambda old, new: new.on_unscored == "block",
    "max_extra_tokens": lambda old, new: (
        new.on_unscored == "block" or new.max_extra_tokens >= old.max_extra_tokens
    ),
}


def require_stated(old: Settings, new: Settings, written: Values) -> None:
    """Raise `SetupError` unless `written`, which `new` was made from, states all that `new` loosens."""
    if old.keys and not new.keys:
        raise SetupError("They have no keys, which would let everyone in. Restart Dubito to do that")
    if place := next(_omissions(old, new, written), None):
        raise SetupError(
            f"They leave out {place}, which would loosen enforcement. "
            "If that is meant, write the value that you want, or restart Dubito"
        )


def _omissions(old: Settings, new: Settings, written: Values) -> Iterator[str]:
    successors = [(name, name) for name in old.policies if name == DEFAULT or name in new.policies]
    for name, key in new.keys.items():
        before = next((each for each in old.keys.values() if each.key == key.key), old.keys.get(name))
        if before is None or before.policy == key.policy or (had := old.policies.get(before.policy)) is None:
            continue
        if "policy" not in key.model_fields_set:
            if any(each.enforces for each in (had, *had.models.values())):
                yield f"keys.{name}.policy"
        elif before.policy not in new.policies and key.policy not in (DEFAULT, *old.policies):
            successors.append((before.policy, key.policy))  # It was renamed.
    for old_name, name in successors:
        was, now = _with_judges(old, old_name), _with_judges(new, name)
        own = written.get("policies", {}).get(name, {})
        stated = own.keys() | written.keys() & {"judge", "judge_model"}
        yield from (f"policies.{name}.{setting}" for setting in _dropped(was, now, stated))
        for pattern, variant in was.models.items():
            heir = next((each for each in now.models if _covers(each, pattern)), None)
            inherited = {setting for setting in stated if getattr(variant, setting) == getattr(was, setting)}
            if heir is None:
                dropped = _dropped(variant, now, inherited)
            else:
                dropped = _dropped(variant, now.models[heir], inherited | own["models"][heir].keys())
            yield from (f"policies.{name}.models.{heir or pattern}.{setting}" for setting in dropped)


def _dropped(old: Policy, new: Policy, stated: Set[str]) -> list[str]:
    """The settings by which `new` is laxer than `old`, without having stated them."""
    if not old.enforces:
        return []
    if not new.enforces:
        return [] if "action" in stated else ["action"]
    changed = (name for name in Policy.model_fields if getattr(old, name) != getattr(new, name))
    return [
        name
        for name in changed
        if name in old.model_fields_set - stated - _MAY_GO
        and getattr(old, name) is not None
        and not (name in _IS_NO_LAXER and _IS_NO_LAXER[name](old, new))
    ]


def _stays_auto(old: Policy, new: Policy) -> bool:
    return old.context == AUTO and new.context is None and new.scorer != 1


def _with_judges(settings: Settings, name: str) -> Policy:
    """A policy and its variants, each naming the judge that it may have from the top-level settings."""

    def with_judge(policy: Policy) -> Policy:
        judge, model = settings.judge_of(policy)
        named = {"judge": None if judge == "auto" else judge, "judge_model": model}
        models = {pattern: with_judge(variant) for pattern, variant in policy.models.items()}
        return policy.model_copy(update={**named, "models": models})

    return with_judge(settings.policies.get(name) or Policy())


def _covers(pattern: str, narrower: str) -> bool:
    return pattern.lower() == narrower.lower() or fnmatchcase(narrower.lower(), pattern.lower())
