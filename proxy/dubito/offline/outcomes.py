"""Score recorded answers as the proxy would have, and line its claims up with a file's labels."""

import asyncio
import math
import sys
import time
from collections.abc import Sequence
from importlib.metadata import entry_points
from pathlib import Path

from msgspec import Struct, field

from dubito.core.errors import Skipped
from dubito.core.generation import Generation, Span
from dubito.core.records import ClaimLabel, Observation
from dubito.core.report import CompetingAnswer
from dubito.core.sources import GivenSamples
from dubito.offline.journal import Journal
from dubito.offline.records import Record, digest
from dubito.offline.terminal import tracked
from dubito.policy.plan import Plan
from dubito.scoring.engine import Engine
from dubito.scoring.pipeline import Scoring
from dubito.scoring.report import FAULTS as SCORING_FAULTS
from dubito.upstream.access import UpstreamAccess
from dubito.upstream.budget import Budget, has_long_prompt
from dubito.upstream.exchange import Exchange
from dubito.upstream.prices import Prices
from dubito.upstream.target import Caller
from dubito.upstream.upstream import find
from dubito.wire.api import TokenCount

FAULTS = SCORING_FAULTS | {"internal_error", "rate_limited", "overloaded"}
"""Why a signal may be missing from one run and not from the next."""

_CHARACTERS_PER_TOKEN = 4


class ScoredClaim(Struct, frozen=True):
    span: Span
    score: float | None


class Outcome(Struct, frozen=True):
    """What is measured of a report."""

    key: str
    score: float | None
    signals: dict[str, float]
    skipped: dict[str, Skipped]
    claims: tuple[ScoredClaim, ...]
    judge: str | None
    samples: int
    seconds: float
    seen: Observation | None = None
    labels: tuple[str, ...] = ()
    alternatives: tuple[CompetingAnswer, ...] = ()
    cost: float | None = None
    """An estimate of what the extra calls would cost in the proxy."""
    answer_cost: float | None = None

    @property
    def is_repeatable(self) -> bool:
        """A judge that fell back, or a deadline that passed, may not do so next time."""
        return self.skipped.keys().isdisjoint(("judge", "second_opinion")) and not any(
            why.code in FAULTS for why in self.skipped.values()
        )


class RecordScorer(Struct, frozen=True):
    """What scores recorded answers: an engine, and the upstreams that it may call."""

    engine: Engine
    caller: Caller
    """For a judge that consults an upstream."""
    judge_model: str | None = None
    probes: bool = False
    """The upstream serves the model that answered, and is asked for white-box signals."""
    prices: Prices = field(default_factory=Prices)

    def cost(self, record: Record, model: str, calls: int, said: Sequence[Generation]) -> float | None:
        """Estimate what a model's answers cost, at a prompt for each call. Recordings hold no usage."""
        prompt = sum(len(turn.text) for turn in record.request.prompt.turns) * calls // _CHARACTERS_PER_TOKEN
        written = sum(
            len(one.tokens) if isinstance(one.tokens, tuple) else -(-one.size // _CHARACTERS_PER_TOKEN)
            for one in said
        )
        return self.prices.cost(model, TokenCount(prompt, written), find(self.caller.upstreams, model))

    def access(self, record: Record, plan: Plan) -> UpstreamAccess:
        """Return the models that scoring one record may call."""
        model, budget = self.judge_model or record.model, Budget(plan.max_extra_tokens, prices=self.prices)
        is_served = self.probes and find(self.caller.upstreams, record.model)
        exchange = Exchange.of(self.caller, record.request, budget) if is_served else None
        return UpstreamAccess(self.caller, budget, exchange, record.model, model, model)


async def score_all(
    records: Sequence[Record], scorer: RecordScorer, plan: Plan, settings: str, journal: Journal[Outcome]
) -> list[Outcome]:
    """Score the records one at a time, to time each alone. `settings` is whatever else shapes a score."""
    method = digest(plan, scorer.engine.judges.name, scorer.probes, settings, code_version())
    outcomes = []
    for record in tracked(f"Scoring {plan.profile}", records):
        key = digest(
            method, record.model, record.body, record.answer, record.samples, record.labels, record.witnesses
        )
        if (outcome := journal.get(key)) is None:
            outcome = await score(record, scorer, plan, key)
            if outcome.is_repeatable:
                journal.add(outcome)
        outcomes.append(outcome)
        await asyncio.sleep(0)  # Scoring may never wait for anything, and Ctrl-C must get through.
    return outcomes


async def score(record: Record, scorer: RecordScorer, plan: Plan, key: str = "") -> Outcome:
    """Score one record on the samples that it came with."""
    request, plan = record.request, plan.with_labels(record.labels) if record.labels else plan
    # As in the proxy, or a calibration would not match: samples across prompts are never drawn in one round.
    sampler = GivenSamples(record.samples, has_long_prompt(request) and not plan.prompts)
    access = scorer.access(record, plan)
    witnesses = {name: GivenSamples(record.witnesses.get(name, ())) for name in plan.witnesses}
    started = time.perf_counter()
    with Scoring(scorer.engine, request.prompt, plan, sampler, access, witnesses=witnesses) as scoring:
        assessment = await scoring.score([record.answer or Generation("")])
    report, seconds = assessment.report, time.perf_counter() - started
    claims = tuple(ScoredClaim(Span(claim.start, claim.end), claim.score) for claim in report.claims)
    drawn = {record.model: sampler, **witnesses}
    costs = [scorer.cost(record, model, one.rounds, one.samples) for model, one in drawn.items()]
    costs.append(report.usage.cost if report.usage.calls else 0)
    return Outcome(
        key,
        report.score,
        report.signals,
        report.skipped,
        claims,
        report.judge,
        report.usage.samples,
        seconds,
        assessment.seen,
        plan.labels or request.prompt.labels,
        report.own_alternatives(record.model),
        None if None in costs else sum(filter(None, costs)),
        scorer.cost(record, record.model, 1, [record.answer or Generation("")]),
    )


def code_version() -> str:
    """A digest that changes with any edit to Dubito, its weights or a plugin, as a version would not."""
    plugins = [*entry_points(group="dubito.evidence"), *entry_points(group="dubito.estimators")]
    files: list[Path] = []
    for name in {"dubito", *(plugin.module.partition(".")[0] for plugin in plugins)} & sys.modules.keys():
        module = sys.modules[name]
        files += [Path(module.__file__)] if module.__file__ else []
        files += [file for folder in getattr(module, "__path__", ()) for file in Path(folder).rglob("*")]
    stats = {str(file): file.stat() for file in files if file.suffix in (".py", ".json")}
    return digest({name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()})


# Text that Dubito did not take for a claim is never flagged, so it ranks below every claim.
OVERLOOKED = -math.inf


def labelled_claims(record: Record, scored: Sequence[ScoredClaim]) -> list[tuple[float | None, bool]]:
    """The score of each claim, and whether it is wrong."""
    if record.claims is not None:
        return [(_score_of(label, scored), not label.correct) for label in record.claims]
    if record.unsupported is None:
        return []
    found = [
        (claim.score, any(_overlap(claim.span, span) for span in record.unsupported)) for claim in scored
    ]
    missed = [span for span in record.unsupported if not any(_overlap(claim.span, span) for claim in scored)]
    return [*found, *((OVERLOOKED, True) for _ in missed)]


def is_in_false_text(span: Span, record: Record) -> bool:
    """Whether the record's labels mark this part of its answer as false."""
    is_unsupported = any(_overlap(span, other) for other in record.unsupported or ())
    return is_unsupported or any(not c.correct and _coincide(span, c) for c in record.claims or ())


def _score_of(span: ClaimLabel, scored: Sequence[ScoredClaim]) -> float | None:
    scores = [claim.score for claim in scored if _coincide(claim.span, span)]
    return max((score for score in scores if score is not None), default=None) if scores else OVERLOOKED


def _coincide(one: Span, other: Span | ClaimLabel) -> bool:
    """Two splitters seldom cut at the very same place, so a sliver of a neighbour does not count."""
    return 2 * _overlap(one, other) > min(one.end - one.start, other.end - other.start)


def _overlap(one: Span, other: Span | ClaimLabel) -> int:
    return max(0, min(one.end, other.end) - max(one.start, other.start))
