"""What is stored of a scored answer: its entry, what a calibration reads of it, and labels on it.

Field names are part of the stored formats.
"""

from typing import Literal

from msgspec import Struct

from dubito.core.generation import Kind, ToolCall, Turn, last_user_turn
from dubito.core.report import Report, Usage

_SUMMARY_CHARACTERS = 160


class Method(Struct, frozen=True, kw_only=True):
    """How evidence is gathered and scored. A calibration holds for one method."""

    model: str
    profile: str
    first_samples: int
    max_samples: int
    samples_wait: bool
    sample_temperature: float
    stopping_threshold: float
    has_context: bool
    """A strict one."""
    auto_context: bool = False
    splits_sentences: bool
    scorer: int = 1
    rules: str
    """A digest of that scorer's weights and stopping bands."""
    prompts: str | None = None
    """A digest of the system prompts that the samples are drawn across."""
    second_opinion: str | None = None
    witnesses: tuple[str, ...] = ()
    witness_samples: int = 0


class Case(Struct, frozen=True, kw_only=True):
    """What may differ between the answers of one method. A calibration holds for the cases that it saw."""

    kind: Kind | None
    judge: str | None
    """With its model, if it has one."""
    has_logprobs: bool
    has_labels: bool
    in_one_round: bool
    """The prompt was long, so sampling did not stop early."""
    temperature: float | None
    has_exact_labels: bool = False
    has_sources: bool = False
    """Under `context: auto`, some were found in the prompt."""


class ScoredPart(Struct, frozen=True, array_like=True, gc=False):
    """The score of a claim, or of a field, which has no offsets."""

    score: float
    start: int = 0
    end: int = 0


class Observation(Struct, frozen=True, kw_only=True):
    """What a calibration reads of one answer, with no text. It exists only if all went as planned."""

    method: Method
    case: Case
    score: float | None
    """Before calibration."""
    signals: dict[str, float]
    parts: tuple[ScoredPart, ...] = ()
    claim_signals: tuple[dict[str, float], ...] = ()
    """For each of `parts`, its values of the claim-level signals that the plan names. Or else empty."""
    options: tuple[float, ...] = ()
    """The probability of each label, or else the share of each meaning."""

    @property
    def is_one_claim(self) -> bool:
        return self.case.kind == "factual" and len(self.parts) == 1


class Transcript(Struct, frozen=True):
    """What a reviewer needs to judge an answer. Only the operator ever sees it."""

    turns: tuple[Turn, ...]
    answer: str
    """As the model gave it, with any tool calls written out after its text."""
    report: Report
    """On that answer, before a policy withheld any of it."""
    calls: tuple[ToolCall, ...] = ()
    question: str = ""
    """The last user turn without its documents."""
    is_cut: bool = False
    """Some turns, or parts of them, were too long to keep."""
    others: tuple["Transcript", ...] = ()
    """The other choices, without turns."""


class Summary(Struct, frozen=True):
    """An entry's line in the list of traffic, by its worst choice. It is stored apart from the entry."""

    id: str
    created: float
    key: str | None
    policy: str
    model: str
    score: float | None
    verdict: str
    action: str
    question: str | None
    """The start of the last user turn, only with `store_text`."""
    cause: str | None = None
    """The kind of evidence that flagged it, or the code of why it has no score."""
    cost: float | None = None
    """Of the extra calls."""
    answer_cost: float | None = None


class Entry(Struct, frozen=True, kw_only=True):
    """A report as it is stored."""

    caller: str
    """Whose it is: the name of a configured key, or a digest of the caller's own."""
    report: Report
    """As its caller may see it."""
    created: float
    key: str | None = None
    policy: str = "default"
    model: str = ""
    question: str = ""
    """A digest, equal for repeats of a request."""
    seen: Observation | None = None
    is_withheld: bool = False
    """A policy kept the answer, or part of it, from the caller."""
    transcript: Transcript | None = None
    """Only with `store_text`."""
    is_drawn: bool = False
    """It was drawn at random for review."""
    is_on_desk: bool = False
    """It was drawn for the web page alone, so that its caller's own feedback is not at random."""
    cause: str | None = None
    """The kind of evidence that flagged it."""
    answer_usage: Usage | None = None
    """What the client's own call took."""

    def summary(self) -> Summary:
        worst, turns = self.report.worst(), self.transcript.turns if self.transcript else ()
        asked = None if (at := last_user_turn(turns)) is None else turns[at].text
        asked = asked and ((self.transcript and self.transcript.question) or asked)[:_SUMMARY_CHARACTERS]
        cause = why.code if worst.score is None and (why := worst.skipped.get("score")) else self.cause
        costs = self.report.usage.cost, self.answer_usage.cost if self.answer_usage else None
        about = self.report.id, self.created, self.key, self.policy, self.model
        return Summary(*about, worst.score, worst.verdict, worst.action, asked, cause, *costs)


class ClaimLabel(Struct, frozen=True, forbid_unknown_fields=True):
    """Whether one claim is true, by its offsets."""

    start: int
    end: int
    correct: bool


class Feedback(Struct, frozen=True, kw_only=True):
    """A label on an answer, with all that a calibration needs once its report has expired, and no text."""

    feedback_version: Literal[1] = 1
    id: str
    """The report's."""
    created: float
    policy: str = "default"
    correct: bool
    claims: tuple[ClaimLabel, ...] = ()
    is_drawn: bool
    """Dubito had drawn the answer at random for review. Other labels are a biased sample."""
    question: str
    """A digest, equal for repeats of a request."""
    score: float | None
    """As it was served."""
    scorer: int = 1
    signals: dict[str, float]
    seen: Observation | None
    model: str = ""
    reviewer: str | None = None
    """The name of whoever gave it on the web page."""
