"""From a policy and a caller's options to the plan for one request."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from dubito.calibration.calibration import Calibration
from dubito.calibration.fitted import FeatureGaps, PromptChain
from dubito.policy.options import (
    AUTO,
    PROFILES,
    VARIATIONS,
    Options,
    Profile,
    flaw_in_labels,
    invalid_option,
    suggest,
)
from dubito.policy.plan import (
    CHEAP_WHITE_BOX,
    LABEL_SIGNALS,
    LOGPROB_SIGNALS,
    SAMPLE_SIGNALS,
    WHITE_BOX_SIGNALS,
    WITNESS_SIGNALS,
    ExplanationPlan,
    Plan,
)
from dubito.policy.policy import Policy


class _Defaults(Struct, frozen=True):
    first_samples: int
    max_samples: int
    deadline_ms: int
    white_box: tuple[str, ...] = ()


_PROFILES: dict[Profile, _Defaults] = {
    "off": _Defaults(0, 0, 10_000),
    "fast": _Defaults(0, 0, 10_000),
    "balanced": _Defaults(3, 5, 10_000, CHEAP_WHITE_BOX),
    "thorough": _Defaults(10, 10, 60_000, WHITE_BOX_SIGNALS),
}


class FittedFiles(Struct, frozen=True):
    """What the files that a policy names hold."""

    calibration: Calibration | None = None
    feature_gaps: FeatureGaps | None = None
    prompts: PromptChain | None = None


class Planner:
    """Makes the plans of one policy."""

    def __init__(
        self,
        policy: Policy,
        sample_cap: int,
        known_signals: Collection[str],
        fitted: FittedFiles | None = None,
    ) -> None:
        self._policy = policy
        self._fitted = fitted or FittedFiles()
        self._sample_cap = sample_cap
        self._known_signals = known_signals
        calibration = self._fitted.calibration
        self._has_auto = (policy.scorer or (calibration and calibration.method.scorer)) != 1
        inputs = calibration.inputs if calibration else ()
        usual = (*LOGPROB_SIGNALS, *SAMPLE_SIGNALS, *LABEL_SIGNALS, *WITNESS_SIGNALS)
        self._calibrated_on = [name for name in inputs if name in known_signals and name not in usual]

    def plan(self, options: Options) -> Plan:
        """Return the plan for a caller's options, or raise `ApiError` if they are invalid."""
        policy = self._policy
        self._check(options)
        profile = options.profile or policy.profile
        asked = (options.samples, options.signals, options.context, options.labels, options.witnesses)
        if (
            profile == "off"
            and options.profile is None
            and any((*asked, options.asks_why, options.live_claims))
        ):
            profile = "fast"  # The caller asked for something to be measured.
        defaults = _PROFILES[profile]
        # A caller who names a profile means that profile's number of samples, not the policy's.
        exactly = policy.samples if options.samples is None and options.profile is None else options.samples
        first, most = (
            (defaults.first_samples, defaults.max_samples) if exactly is None else (exactly, exactly)
        )
        most = min(most, self._sample_cap)
        context = self._context(options)
        signals = (
            *LOGPROB_SIGNALS,
            *(SAMPLE_SIGNALS if most else ()),
            *policy.signals,
            *(self._calibrated_on if profile == policy.profile else ()),
            *(options.signals or ()),
        )
        explaining = self._explaining(options)
        plan = Plan(
            profile,
            tuple(dict.fromkeys(signals)),
            min(first, most),
            most,
            policy.sampling == "after" and exactly is None,
            context,
            (policy.deadline_ms or _PROFILES["thorough" if explaining else profile].deadline_ms) / 1000,
            policy.max_extra_tokens,
            policy.sample_temperature,
            policy.threshold,
            splits_sentences=policy.claims == "atomic" and profile == "thorough",
            calibration=self._fitted.calibration,
            has_own_threshold="threshold" in policy.model_fields_set,
            white_box=defaults.white_box if policy.white_box else (),
            feature_gaps=self._fitted.feature_gaps,
            prompts=self._fitted.prompts,
            explaining=explaining,
            second_opinion=None if context is False else policy.second_opinion,
            fields=tuple(policy.fields.items()),
            flag_share=policy.flag_share,
            live_claims=policy.live_claims if options.live_claims is None else options.live_claims,
        ).with_witnesses(self._witnesses(options))
        labels = policy.labels if options.labels is None else options.labels
        return plan.with_labels(labels) if labels else plan

    def tightened(self, options: Options) -> Plan | None:
        """Return the plan for those of a caller's options that ask for more than the policy, if any do."""
        self._check(options)
        own = self.plan(Options())
        is_higher = options.profile and PROFILES.index(options.profile) > PROFILES.index(own.profile)
        more = Options(
            profile=options.profile if is_higher else None,
            samples=options.samples if (options.samples or 0) >= max(own.max_samples, 1) else None,
            signals=options.signals or None,
            context=None if options.context == AUTO and own.context else options.context or None,
            labels=options.labels or None,
            explain=options.explain or None,
            clarifications=options.clarifications,
            demonstrations=options.demonstrations,
        )
        if more == Options():
            return None
        return self.plan(more) if more.asks_why else replace(self.plan(more), explaining=None)

    def _witnesses(self, options: Options) -> tuple[str, ...]:
        """A caller who lowers the profile to `fast` wants no extra call."""
        if options.witnesses is not None:
            return options.witnesses
        is_lowered = options.profile in ("off", "fast") and options.profile != self._policy.profile
        return () if is_lowered else self._policy.witnesses

    def _context(self, options: Options) -> bool | Literal["auto"] | tuple[str, ...]:
        """Any other string than `auto` is one passage."""
        context = self._policy.context if options.context is None else options.context
        if context is None or context == AUTO:
            return AUTO if self._has_auto else False
        return (context,) if isinstance(context, str) else context

    def _explaining(self, options: Options) -> ExplanationPlan | None:
        """To bring readings or examples is to ask for their variation."""
        policy = self._policy
        brought = tuple(name for name in VARIATIONS if getattr(options, name, None))
        wanted = options.explain
        if wanted is None:
            wanted = brought or policy.explain or policy.action == "clarify"
        if not wanted:
            return None
        return ExplanationPlan(
            () if wanted is True else tuple(dict.fromkeys(wanted)),
            options.clarifications or (),
            options.demonstrations or policy.demonstrations,
            self._sample_cap,
        )

    def _check(self, options: Options) -> None:
        if options.samples is not None and options.samples > self._sample_cap:
            raise invalid_option("samples", f"is over this server's cap of {self._sample_cap} (max_samples)")
        if options.context == AUTO and not self._has_auto:
            raise invalid_option("context", "is auto, which needs scorer 2, and this policy uses scorer 1")
        for name in options.witnesses or ():
            if name not in (allowed := self._policy.witnesses):
                choices = suggest(name, allowed) if allowed else "It has none"
                raise invalid_option(
                    "witnesses", f"names {name[:100]!r}, which is not a witness of this policy. {choices}"
                )
        if flaw := flaw_in_labels(options.labels or ()):
            raise invalid_option("labels", flaw)
        for name in options.signals or ():
            if name not in self._known_signals:
                problem = f"names the unknown signal {name[:100]!r}. {suggest(name, self._known_signals)}"
                raise invalid_option("signals", problem)
