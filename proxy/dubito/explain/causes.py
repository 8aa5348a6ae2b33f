"""From the splits to a cause, a summary and a question. All of it is pure.

Kirchhof, Kasneci and Kasneci, "Uncertainty Quantification Needs Reassessment for LLM Agents" (2025).
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

from dubito.core.explanation import FINDINGS, REMEDIES, Cause, EntropySplit, Variant, Variation
from dubito.core.report import Claim, Field, Report
from dubito.core.signals import entropy
from dubito.explain.clarifier import FollowUp
from dubito.explain.entropy import AnswerChances, Entropies, pooled
from dubito.text.excerpts import shortened
from dubito.text.terms import normalised

# Up to three variations are tested, and a false cause should come in fewer than 5% of requests.
SIGNIFICANT = 0.015
# Exact probabilities make any difference significant, so it must also be large enough to matter.
LEAST_BETWEEN = 0.1
LEAST_SHARE_BETWEEN = 0.2
# A model knows an answer that it gives at least this often.
KNOWN_SHARE = 0.7
# A question in the clarifier's words may tell this much less than one that lists the readings.
_NEARLY = 0.8
_SHOWN = 3
_SHOWN_CHARACTERS = 120
_CAUSES: dict[Variation, Cause] = {
    "clarifications": "ambiguous_question",
    "demonstrations": "demonstrations",
    "prompts": "prompt",
}


class VariationResult(Struct, frozen=True):
    """The answers under one kind of variation."""

    texts: Sequence[str]
    groups: Sequence[Sequence[AnswerChances]]
    names: Mapping[int, str]
    entropies: Entropies
    p_value: float

    @property
    def matters(self) -> bool:
        total, between = self.entropies.total, self.entropies.between
        return self.p_value <= SIGNIFICANT and between >= max(LEAST_BETWEEN, LEAST_SHARE_BETWEEN * total)

    @property
    def leaders(self) -> list[tuple[int, float]]:
        """For each variant, its commonest answer and the share of that."""
        return [_ranked(group)[0] for group in self.groups]

    @property
    def answers(self) -> list[tuple[int, float]]:
        """Of all variants together, commonest first."""
        return _ranked([outcome for group in self.groups for outcome in group])

    def split(self) -> EntropySplit:
        total, between = round(self.entropies.total, 4), round(self.entropies.between, 4)
        variants = (
            Variant(text, _one_line(self.names[answer]), round(share, 4))
            for text, (answer, share) in zip(self.texts, self.leaders, strict=True)
        )
        samples = sum(map(len, self.groups))
        return EntropySplit(total, between, round(total - between, 4), self.p_value, samples, tuple(variants))


def has_doubt(report: Report) -> bool:
    """Whether to look for a cause. It takes less than a flag, as a few samples may agree by luck."""
    chances = (report.signals.get(name, 0.0) for name in ("key_doubt", "label_doubt"))
    has_rivals = len(report.claims) <= 1 and not all(other.served for other in report.alternatives)
    is_near = report.score is None or report.score >= KNOWN_SHARE * report.threshold
    return report.verdict != "pass" or is_near or has_rivals or max(chances) >= 1 - KNOWN_SHARE


def cause_of(tried: Mapping[Variation, VariationResult], report: Report) -> Cause:
    """Name the variation that moves the answer most, or else say whether the model knows it."""
    if found := [name for name, one in tried.items() if one.matters]:
        return _CAUSES[max(found, key=lambda name: tried[name].entropies.between)]
    is_torn = any(one.answers[0][1] < KNOWN_SHARE for one in tried.values())
    return "missing_knowledge" if is_torn or report.verdict == "flag" else "none"


def summary_of(
    cause: Cause, tried: Mapping[Variation, VariationResult], report: Report, untried: Sequence[str]
) -> str:
    """Say in a few sentences what the cause is, what shows it, and what would settle it."""
    culprit = next((one for name, one in tried.items() if _CAUSES[name] == cause), None)
    widest = min(tried.values(), key=lambda one: one.answers[0][1], default=None)
    if culprit:
        detail = _contrast(culprit, cause)
    elif cause == "missing_knowledge" and widest and widest.answers[0][1] < KNOWN_SHARE:
        detail = _wavering(widest)
    else:
        parts: list[Claim | Field] = [*report.claims, *(report.fields or ())]
        reason = next((part.reason for part in parts if part.flagged), None)
        detail = f"It repeats itself, but {reason}." if reason else ""
    caveat = f"Not tried: {_listed(untried, 'and')}." if untried and not culprit else ""
    return " ".join(filter(None, (FINDINGS[cause], detail, REMEDIES[cause], caveat)))


def question_for(readings: VariationResult, proposed: Sequence[FollowUp]) -> str:
    """Return the follow-up question whose reply has the most mutual information with the answer."""
    first: dict[int, str] = {}
    for text, (answer, _) in zip(readings.texts, readings.leaders, strict=True):
        first.setdefault(answer, text)
    choices = [_quoted(text, 400) for text in (first.values() if len(first) > 1 else readings.texts)]
    listing = f"Do you mean {_listed(choices, 'or')}?"
    best = max(proposed, key=lambda one: _information(readings.groups, one.replies), default=None)
    at_most = _information(readings.groups, [str(answer) for answer, _ in readings.leaders])
    is_enough = best and 0 < _information(readings.groups, best.replies) >= _NEARLY * at_most
    return best.question if best and is_enough else listing


def _information(groups: Sequence[Sequence[AnswerChances]], replies: Sequence[str]) -> float:
    by_reply: dict[str, list[AnswerChances]] = {}
    for group, reply in zip(groups, replies, strict=True):
        by_reply.setdefault(normalised(reply), []).extend(group)
    every = [outcome for group in groups for outcome in group]
    left = sum(len(own) * entropy(pooled(own).values()) for own in by_reply.values()) / len(every)
    return entropy(pooled(every).values()) - left


def _wavering(tried: VariationResult) -> str:
    shares: Counter[str] = Counter()
    for answer, share in tried.answers:  # Refusals are each an answer of their own, in the same words.
        shares[_quoted(tried.names[answer])] += round(100 * share)
    shown = [f"{text} ({share}%)" for text, share in shares.most_common(_SHOWN)]
    more = [f"{len(shares) - _SHOWN} more"] if len(shares) > _SHOWN else []
    return f"It {'wavers between' if len(shares) > 1 else 'says only'} {_listed([*shown, *more], 'and')}."


def _contrast(tried: VariationResult, cause: Cause) -> str:
    """One variant for each of the competing answers."""
    first: dict[int, str] = {}
    for text, (answer, share) in zip(tried.texts, tried.leaders, strict=True):
        variant = {"ambiguous_question": _quoted(text), "prompt": text}.get(
            cause
        ) or f"the order {_quoted(text)}"
        first.setdefault(answer, f"{variant} gets {_quoted(tried.names[answer])} ({share:.0%})")
    if len(first) == 1:
        shares = [share for _, share in tried.leaders]
        return f"{_quoted(tried.names[next(iter(first))])} gets from {min(shares):.0%} to {max(shares):.0%}."
    said = "; ".join(list(first.values())[:_SHOWN])
    return f"{said[0].upper()}{said[1:]}."


def _ranked(outcomes: Sequence[AnswerChances]) -> list[tuple[int, float]]:
    shares = ((answer, weight / len(outcomes)) for answer, weight in pooled(outcomes).items())
    return sorted(shares, key=lambda pair: -pair[1])


def _listed(items: Sequence[str], joint: str) -> str:
    return f"{', '.join(items[:-1])} {joint} {items[-1]}" if len(items) > 1 else items[0]


def _quoted(text: str, longest: int = _SHOWN_CHARACTERS) -> str:
    return f"“{_one_line(text, longest).replace('”', chr(34))}”"


def _one_line(text: str, longest: int = _SHOWN_CHARACTERS) -> str:
    return shortened(" ".join(text.split()), longest)
