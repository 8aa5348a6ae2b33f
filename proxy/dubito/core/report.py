"""The report: the `uncertainty` field of a reply. Its names are a contract with users' programs."""

import secrets
import time
from typing import Literal

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from dubito.core.errors import Skipped
from dubito.core.explanation import Explanation
from dubito.core.generation import Kind, Span, Unchecked

Status = Literal["complete", "partial", "skipped", "failed", "pending"]
Verdict = Literal["pass", "flag", "block", "unscored"]
Support = Literal["supported", "contradicted", "not_found"]

DEFAULT_THRESHOLD = 0.5


class Claim(Struct, frozen=True):
    """A sentence of the answer, or part of one, that asserts something."""

    text: str | None
    start: int
    end: int
    score: float | None
    flagged: bool
    reason: str | None
    focus: Span | UnsetType = UNSET
    """The name, date or number that the doubt is about, in the served text."""
    support: Support | UnsetType = UNSET
    evidence: str | UnsetType | None = UNSET
    """The sentence of the context that bears most on the claim."""
    statement: str | UnsetType | None = UNSET
    """What was checked, if `text` is only part of a sentence."""
    signals: dict[str, float] | UnsetType = UNSET
    """Those of the report's signals that have a value for each claim."""

    @property
    def span(self) -> Span:
        return Span(self.start, self.end)

    def without_text(self) -> "Claim":
        """Return its scores and offsets. The reason goes too, as it quotes the samples and the context."""
        evidence = UNSET if self.evidence is UNSET else None
        statement = UNSET if self.statement is UNSET else None
        return replace(self, text=None, reason=None, evidence=evidence, statement=statement)


class Field(Struct, frozen=True, omit_defaults=True):
    """One value of JSON output or of a tool call, by its JSON Pointer."""

    path: str
    score: float | None
    flagged: bool
    tool_call_id: str | None = None
    reason: str | None = None
    """Why it is flagged or has no score. It quotes nothing."""
    signals: dict[str, float] | None = None


class CompetingAnswer(Struct, frozen=True):
    """One meaning among the samples."""

    text: str | None
    share: float
    """Of the samples of the model that gave it."""
    served: bool
    model: str | UnsetType = UNSET
    """That model, where witnesses were heard."""


class PredictionSet(Struct, frozen=True):
    """The options among which the truth is, for `coverage` of requests."""

    labels: tuple[str, ...] | None
    """Likeliest first. For a free-form answer they are the texts of meanings."""
    coverage: float


class Revision(Struct, frozen=True):
    """How a revised answer differs from the first, whose text stays withheld."""

    of: str
    """The id of the first answer's report."""
    score: float | None
    """The first answer's."""
    removed: int
    """How many of its flagged claims and fields are gone."""
    added: tuple[Span, ...]
    """The claims that it did not have."""


class Usage(Struct, frozen=True):
    """What scoring cost on top of the client's own call."""

    samples: int = 0
    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = None
    """In US dollars. None if the price of a model is unknown."""


class Report(Struct, frozen=True, kw_only=True):
    """How likely an answer is to be wrong, and what that rests on. Of several choices, it is the first's."""

    id: str
    status: Status
    score: float | None = None
    calibrated: bool = False
    verdict: Verdict = "unscored"
    threshold: float
    scorer: int = 1
    """The version of the rules and weights that served. Release 1 did not store it."""
    action: str = "annotate"
    """What was done with the answer."""
    kind: Kind | None = None
    judge: str | None = None
    signals: dict[str, float] = {}
    skipped: dict[str, Skipped] = {}
    claims: tuple[Claim, ...] = ()
    alternatives: tuple[CompetingAnswer, ...] = ()
    usage: Usage = Usage()
    unchecked: tuple[Unchecked, ...] | UnsetType = UNSET
    fields: tuple[Field, ...] | UnsetType = UNSET
    prediction_set: PredictionSet | UnsetType = UNSET
    explanation: Explanation | UnsetType = UNSET
    revision: Revision | UnsetType = UNSET
    choices: tuple["Report", ...] | UnsetType = UNSET

    def skipping(self, **skipped: Skipped) -> "Report":
        """Return it with more reasons under `skipped`."""
        return replace(self, skipped=self.skipped | skipped)

    def each_choice(self) -> tuple["Report", ...]:
        """Return the report of each choice."""
        return self.choices or (self,)

    def own_alternatives(self, model: str) -> tuple[CompetingAnswer, ...]:
        """Return the meanings among the samples of the model that answered, without the witnesses'."""
        return tuple(other for other in self.alternatives if other.model in (UNSET, model))

    def worst(self) -> "Report":
        """Return the choice to worry about most. One that was not checked is worse than one that passed."""
        order = {"pass": 0, "unscored": 1, "flag": 2, "block": 3}
        return max(self.each_choice(), key=lambda report: (order[report.verdict], report.score or 0))

    def without_text(self) -> "Report":
        """Return it with scores and offsets only."""
        return replace(
            self,
            claims=tuple(claim.without_text() for claim in self.claims),
            alternatives=tuple(replace(alternative, text=None) for alternative in self.alternatives),
            prediction_set=replace(self.prediction_set, labels=None) if self.prediction_set else UNSET,
            explanation=self.explanation.without_text() if self.explanation else UNSET,
            choices=tuple(choice.without_text() for choice in self.choices) if self.choices else UNSET,
        )


def new_report_id() -> str:
    """Return an id that cannot be guessed. Time comes first, so that the store appends to its index."""
    return f"unc_{time.time_ns() // 1_000_000:011x}{secrets.token_hex(8)}"
