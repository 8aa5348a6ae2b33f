"""What will be done for one request."""

from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from dubito.calibration.calibration import Calibration
from dubito.calibration.fitted import FeatureGaps, PromptChain
from dubito.core.errors import Skipped
from dubito.core.explanation import Variation
from dubito.policy.options import (
    Demonstrations,
    FieldRule,
    Profile,
)

LOGPROB_SIGNALS = ("sequence_nll", "mean_nll", "max_token_nll", "key_nll", "key_doubt", "token_entropy")
SAMPLE_SIGNALS = (
    "disagreement",
    "dissent",
    "word_disagreement",
    "word_dispersion",
    "semantic_entropy",
    "weighted_semantic_entropy",
)
WITNESS_SIGNALS = ("witness_dissent",)
LABEL_SIGNALS = ("label_doubt", "label_entropy")
# Each takes one call, which generates at most a token.
CHEAP_WHITE_BOX = (
    *("p_true", "pmi", "conditional_pmi", "context_contrast", "feature_gaps"),
    *("c_lora_entropy", "c_lora_within_entropy", "c_lora_between_entropy"),
)
WHITE_BOX_SIGNALS = (*CHEAP_WHITE_BOX, "claim_p_true", "full_token_entropy", "eigenscore")
_THOROUGH_WITNESS_SAMPLES = 3


class ExplanationPlan(Struct, frozen=True):
    """Which variations of the request to try, in order to explain the model's doubt."""

    named: tuple[Variation, ...]
    """These always run. With none named, those that apply do, if there is doubt."""
    clarifications: tuple[str, ...]
    demonstrations: Demonstrations
    max_samples: int
    """For each variant."""


class Plan(Struct, frozen=True):
    """The evidence to gather for one request, its limits, and the threshold that flags."""

    profile: Profile
    signals: tuple[str, ...]
    first_samples: int
    """These start beside the client's own call, unless `samples_wait`."""
    max_samples: int
    """The rest are drawn only if the first leave the score in doubt."""
    samples_wait: bool
    """Even the first are drawn only if the answer's logprobs leave the score in doubt."""
    context: bool | Literal["auto"] | tuple[str, ...]
    """The passages, True for the request's own messages, or `auto` for the sources that are found in them."""
    deadline_seconds: float
    max_extra_tokens: int
    sample_temperature: float
    threshold: float
    splits_sentences: bool = False
    """A model is asked to split them into atomic claims."""
    labels: tuple[str, ...] = ()
    calibration: Calibration | None = None
    has_own_threshold: bool = False
    """Whether the policy sets its own threshold, which overrides the calibration's."""
    makes_extra_calls: bool = True
    white_box: tuple[str, ...] = ()
    """Signals that nobody named, and that run where the server allows."""
    feature_gaps: FeatureGaps | None = None
    prompts: PromptChain | None = None
    explaining: ExplanationPlan | None = None
    second_opinion: str | None = None
    """The chat model that rereads the claims that the context would flag."""
    fields: tuple[tuple[str, FieldRule], ...] = ()
    """JSON Pointer patterns, each with how the fields that it matches are checked."""
    flag_share: float | None = None
    """The share of a model's answers to flag, which sets `threshold` once there is enough traffic."""
    traffic: bytes | None = None
    """Names the recent scores that `flag_share` goes by."""
    too_little_traffic: Skipped | None = None
    witnesses: tuple[str, ...] = ()
    """The other models to ask, in order of name."""
    witness_samples: int = 0
    """The answers that each is asked for at first."""
    live_claims: bool = False
    is_live: bool = False
    """The answer is scored while it is written, so samples and witnesses are streamed too."""

    @property
    def draws(self) -> bool:
        """Whether it asks any model for another answer."""
        return bool(self.max_samples or self.witnesses)

    @property
    def has_strict_context(self) -> bool:
        """Whether the answer must rest on its context alone."""
        return self.context is True or isinstance(self.context, tuple)

    @property
    def all_signals(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.signals, *self.white_box))) if self.white_box else self.signals

    @property
    def judges_every_sentence(self) -> bool:
        """Whether a signal is named that is about every sentence and sample, even where the score is not."""
        return "selfcheck_nli" in self.signals or "luq" in self.signals

    @property
    def rescores(self) -> bool:
        """Whether teacher forcing may stand in for missing logprobs: not if the calibration saw none."""
        cases = self.calibration.cases if self.calibration else None
        return bool(self.white_box) and (cases is None or any(case.has_logprobs for case in cases))

    @property
    def forces_labels(self) -> bool:
        """Whether teacher forcing may give exact label probabilities: not if the calibration saw none."""
        cases = self.calibration.cases if self.calibration else None
        return bool(self.white_box) and (cases is None or any(case.has_exact_labels for case in cases))

    @property
    def stopping_threshold(self) -> float:
        """The threshold that stops sampling. It must be the calibration's, whichever one flags."""
        return self.calibration.method.stopping_threshold if self.calibration else self.threshold

    def without_extra_calls(self) -> "Plan":
        """Return the plan for a request that `sample_rate` leaves out. It has no samples to calibrate."""
        return replace(
            self.with_witnesses(()),
            profile="fast",
            signals=tuple(name for name in self.signals if name not in SAMPLE_SIGNALS),
            first_samples=0,
            max_samples=0,
            splits_sentences=False,
            calibration=self.calibration if self.profile == "fast" and not self.draws else None,
            makes_extra_calls=False,
            white_box=(),
            explaining=None,
            second_opinion=None,
        )

    def with_labels(self, labels: tuple[str, ...]) -> "Plan":
        """Return the plan for a choice among these labels."""
        return replace(self, labels=labels, signals=tuple(dict.fromkeys((*self.signals, *LABEL_SIGNALS))))

    def with_witnesses(self, names: Iterable[str], count: int = 0) -> "Plan":
        """Return the plan that asks these models in place of its own, each for `count` answers at first."""
        witnesses = tuple(sorted(set(names)))
        signals = tuple(name for name in self.signals if name not in WITNESS_SIGNALS)
        if not witnesses:
            return replace(self, signals=signals, witnesses=(), witness_samples=0) if self.witnesses else self
        count = count or (_THOROUGH_WITNESS_SAMPLES if self.profile == "thorough" else 1)
        return replace(self, signals=(*signals, *WITNESS_SIGNALS), witnesses=witnesses, witness_samples=count)

    def for_model(self, model: str) -> "Plan":
        """Return the plan for one model's answers. No model is its own witness."""
        if model not in self.witnesses:
            return self
        return self.with_witnesses(set(self.witnesses) - {model}, self.witness_samples)

    @property
    def most_witness_samples(self) -> int:
        """The most answers that one witness may be asked for: a lone one that differs gets a second."""
        return max(2, self.witness_samples)

    def with_samples(self, count: int, witnesses: Mapping[str, int]) -> "Plan":
        """Return the plan for samples that exist already. It uses all, unless fewer are certified."""
        if (method := self.calibration and self.calibration.method) and (
            (method.profile, method.max_samples) == (self.profile, self.max_samples)
            and self.max_samples <= count
            and all(witnesses.get(name, 0) >= self.most_witness_samples for name in method.witnesses)
        ):
            return self.with_witnesses(method.witnesses, method.witness_samples)
        signals = tuple(dict.fromkeys((*self.signals, *(SAMPLE_SIGNALS if count else ()))))
        plan = replace(self, signals=signals, first_samples=count, max_samples=count, samples_wait=False)
        return plan.with_witnesses(witnesses, max(witnesses.values(), default=0))
