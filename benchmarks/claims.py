"""How well claim scores by samples find wrong sentences, on rows that no fit has read.

    python benchmarks/claims.py DATA_DIR [--judge lexical] [--samples 10] [--fitting-rows]

docs/results/detection.md describes the method.
"""

import argparse
import asyncio
from dataclasses import dataclass

import psutil
from recorded import engine_with, read_rows, score
from rig import hardware

from dubito.core.generation import Span
from dubito.offline.metrics import auroc, average_precision, bootstrap_interval

TIMED_ANSWERS = 12
THRESHOLD = 0.5


@dataclass(frozen=True)
class Scored:
    score: float
    is_wrong: bool
    question: int


def overlap(one, other):
    return max(0, min(one.end, other.end) - max(one.start, other.start))


def claims_of(row, report):
    """Labelled text that Dubito did not score is never flagged, so it counts with a score of 0."""
    for label in row.fields["claims"]:
        span = Span(label["start"], label["end"])
        # Two splitters seldom cut at the very same place, so a sliver of a neighbour does not count.
        same = [c for c in report.claims if 2 * overlap(c, span) > min(len(c.text), span.end - span.start)]
        yield max((claim.score or 0 for claim in same), default=0), not label["correct"]


def line(scored, metric):
    scores, labels = [s.score for s in scored], [s.is_wrong for s in scored]
    low, high = bootstrap_interval(scores, labels, metric, groups=[s.question for s in scored])
    flagged = [[s.score >= THRESHOLD for s in scored if s.is_wrong == wrong] for wrong in (True, False)]
    wrong, right = (f"{sum(part) / len(part):4.0%} of {len(part):5,}" for part in flagged)
    name = "AUROC " if metric is auroc else "AUC-PR"
    return (
        f"{name} {metric(scores, labels):.3f} ({low:.3f} to {high:.3f})  flags {wrong} wrong, {right} right"
    )


def cpu_seconds():
    """The model runs in a child process."""
    me = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in (me, *me.children(recursive=True)))


async def cpu_per_answer(judge, rows, options):
    """With a judge of its own, which remembers no verdict from before."""
    async with engine_with(judge, remembers=False) as engine:
        await score(engine, rows[-1], **options)
        timed = rows if judge == "lexical" else rows[: -1 : len(rows) // TIMED_ANSWERS][:TIMED_ANSWERS]
        started = cpu_seconds()
        for row in timed:
            await score(engine, row, **options)
        return (cpu_seconds() - started) / len(timed)


async def measure(engine, rows, options):
    claims, answers, unscored = [], [], 0
    for row in rows:
        report, question = await score(engine, row, **options), int(row.fields["id"], 16) % 2**62
        claims += [Scored(value, is_wrong, question) for value, is_wrong in claims_of(row, report)]
        answers.append(Scored(report.score or 0, row.is_wrong, question))
        unscored += report.score is None
    print(f"  claims   {line(claims, average_precision)}")
    print(f"  answers  {line(answers, auroc)}, {unscored} unscored", flush=True)


async def main(arguments):
    print(hardware())
    rows = read_rows(arguments.data_dir, "wikibio-gpt3", held_out=not arguments.fitting_rows)
    for judge in arguments.judge:
        async with engine_with(judge) as engine:
            for count in arguments.samples:
                options = {"profile": "thorough", "samples": count}
                print(f"wikibio-gpt3, {judge}, {options}")
                await measure(engine, rows, options)
                if not arguments.untimed:
                    print(f"  CPU      {1000 * await cpu_per_answer(judge, rows, options):,.0f} ms an answer")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument(
        "--judge", nargs="+", choices=("lexical", "verifier", "nli"), default=("lexical", "nli")
    )
    parser.add_argument("--samples", nargs="*", type=int, default=(3, 10, 20))
    parser.add_argument("--fitting-rows", action="store_true", help="the only ones to look at while tuning")
    parser.add_argument("--untimed", action="store_true")
    asyncio.run(main(parser.parse_args()))
