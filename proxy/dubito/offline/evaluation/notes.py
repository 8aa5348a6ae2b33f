"""What a reader must know before trusting the figures."""

from collections import Counter
from collections.abc import Iterator, Sequence

from dubito.offline.evaluation.outcomes import FAULTS
from dubito.offline.evaluation.record import Record
from dubito.offline.evaluation.summary import Run

# With fewer in either class, AUROC's interval is wider than the differences between most signals.
_FEW = 30


def caveats(records: Sequence[Record], runs: Sequence[Run]) -> Iterator[str]:
    wrong = sum(not record.correct for record in records)
    fewest, kind = min((wrong, "wrong"), (len(records) - wrong, "right"))
    if not fewest:
        yield f"No answer is {kind} as a whole, so only claims are measured."
    elif fewest < _FEW:
        yield f"Few answers are {kind} ({fewest}), so the figures and their intervals are rough."
    if any(record.unsupported is not None for record in records) and not any(r.plan.context for r in runs):
        yield "The file marks what its context does not support. Give --context to check answers against it."
    for run in runs:
        for caveat in (*_about_samples(records, run), *_about_the_judge(run), *_about_faults(run)):
            yield f"{run.plan.profile}: {caveat}."


def _about_samples(records: Sequence[Record], run: Run) -> Iterator[str]:
    wanted = run.plan.max_samples
    if short := [len(record.samples) for record in records if len(record.samples) < wanted]:
        have = f"{min(short)} to {max(short)}" if min(short) < max(short) else f"{short[0] or 'none'}"
        yield f"it wants up to {wanted} samples, and used what there is: {have} for {len(short):,} answers"


def _about_the_judge(run: Run) -> Iterator[str]:
    fallbacks = Counter(o.skipped["judge"].message for o in run.outcomes if "judge" in o.skipped)
    for why, count in fallbacks.most_common():
        yield f"the judge fell back to lexical on {count:,} of {len(run.outcomes):,} answers: {why}"
    judges = Counter(o.judge for o in run.outcomes if o.judge and "judge" not in o.skipped)
    if len(judges) > 1:
        shares = ", ".join(f"{name} {count:,}" for name, count in judges.most_common())
        yield f"the figures mix judges, chosen by each answer's language: {shares}"


def _about_faults(run: Run) -> Iterator[str]:
    faults = Counter(
        message
        for outcome in run.outcomes
        for message in {
            why.message for name, why in outcome.skipped.items() if why.code in FAULTS and name != "judge"
        }
    )
    for why, count in faults.most_common():
        yield f"on {count:,} of {len(run.outcomes):,} answers, {why}"
