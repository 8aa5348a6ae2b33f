"""False alarms on everyday answers beside the errors that are caught, with default settings.

    python benchmarks/everyday.py DATA_DIR [--cases CASES.jsonl.xz] [--scorers 2] [--fitting-rows] [--reasons]

docs/results/detection.md describes the method.
"""

import argparse
import asyncio
import json
import lzma
import random

import numpy as np
from chats import changed, everyday, longform
from recorded import Row, engine_with, score

from dubito.offline.metrics import auroc
from dubito.scoring.scorers import SCORERS
from dubito.wire.chat import CHAT
from dubito.wire.given import read_given
from dubito.wire.objects import members

SAMPLES = 5
RESAMPLES = 1000
LENGTHS = ((1, 1), (2, 4), (5, 9), (10, 19), (20, 1000))
SHOWN_REASONS = 100


def share(rows, hits):
    """A share with its 95% interval. Answers to one request are alike, so requests are resampled."""
    ids, request = np.unique([row.fields["id"] for row in rows], return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(ids), [1 / len(ids)] * len(ids), RESAMPLES)[:, request]
    low, high = np.percentile(draws @ np.array(hits) / draws.sum(axis=1), [2.5, 97.5])
    return f"{np.mean(hits):.0%} ({low:.0%} to {high:.0%}) of {len(rows):,}"


def flags(scored):
    return share([row for row, _ in scored], [report.verdict == "flag" for _, report in scored])


def catches(scored):
    hits = [
        any(
            claim.flagged and claim.start <= row.fields["changed"].start < claim.end
            for claim in report.claims
        )
        for row, report in scored
    ]
    return share([row for row, _ in scored], hits)


def cases_in(path):
    with lzma.open(path, "rb") as lines:
        for line in lines:
            fields, given = json.loads(line), read_given(line)
            body = json.dumps({"messages": fields["messages"], **fields["request"]}).encode()
            yield Row(fields, CHAT.read_request(members(body), "any").prompt, given.answer, given.samples)


def show_reasons(scored):
    flagged = [(row, claim) for row, report in scored for claim in report.claims if claim.flagged]
    for row, claim in random.Random(0).sample(flagged, min(SHOWN_REASONS, len(flagged))):
        print(f"{row.prompt.request[:60]!r}: {claim.text[:160]!r}\n    {claim.score:.2f} {claim.reason!r}")


async def measure(engine, arguments):
    async def scoring(rows, **options):
        return [(row, await score(engine, row, {"scorer": engine.scorer.version}, **options)) for row in rows]

    usual, held_out = [], not arguments.fitting_rows
    for name, rows in everyday(arguments.data_dir, held_out).items():
        usual += (scored := await scoring(rows))
        unscored = np.mean([report.score is None for _, report in scored])
        print(f"{name}: flagged {flags(scored)}; unscored {unscored:.0%}")
        for sort in ("number", "name"):
            print(f"  a changed {sort}: {catches(await scoring(changed(rows, sort, SAMPLES)))}", flush=True)
    for low, high in LENGTHS:
        print(f"{low} to {high} claims: {flags([one for one in usual if low <= len(one[1].claims) <= high])}")
    paragraphs = await scoring(rows := longform(arguments.data_dir, held_out), samples=SAMPLES)
    wrong, right = ([one for one in paragraphs if one[0].is_wrong == label] for label in (True, False))
    ranking = auroc([report.score or 0 for _, report in paragraphs], [row.is_wrong for row in rows])
    print(f"longform: wrong flagged {flags(wrong)}; right {flags(right)}; AUROC {ranking:.2f}")
    for sort in ("number", "name"):
        print(f"  a changed {sort}: {catches(await scoring(changed(rows, sort, SAMPLES)))}", flush=True)
    if arguments.reasons:
        show_reasons(usual + paragraphs)
    cases = await scoring(cases_in(arguments.cases)) if arguments.cases else []
    for label in (True, False) if cases else ():
        verdicts = [report.verdict for row, report in cases if row.is_wrong == label]
        counts = f"{verdicts.count('flag')} flagged and {verdicts.count('unscored')} unscored"
        print(f"{'wrong' if label else 'right'} cases: {counts} of {len(verdicts)}")


async def main(arguments):
    for version in arguments.scorers:
        print(f"Scorer {version}")
        scorer = SCORERS[version]
        async with engine_with("verifier" if scorer.has_verifier else "lexical", scorer=scorer) as engine:
            await measure(engine, arguments)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("--cases", help="labelled requests, each with its answer and samples")
    parser.add_argument("--scorers", nargs="+", type=int, choices=SCORERS, default=list(SCORERS))
    parser.add_argument("--fitting-rows", action="store_true", help="the only ones to look at while tuning")
    parser.add_argument("--reasons", action="store_true", help="print a hundred flagged claims")
    asyncio.run(main(parser.parse_args()))
