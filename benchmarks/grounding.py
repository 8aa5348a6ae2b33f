"""How well answers are checked against their context: scorer 2 beside scorer 1, on sources that no fit read.

    python benchmarks/grounding.py DATA_DIR [--cases grounding.jsonl] [--judges verifier lexical] [--sets ...]

docs/results/grounding.md describes the method.
"""

import argparse
import asyncio
import json
import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from grounded import FAITHJUDGE, LEFT_OUT, RAGTRUTH, WATCHED, GroundedRow, read_grounded
from recorded import VERIFIER_WEIGHTS, engine_with, score

from dubito.claims.findings import findings
from dubito.claims.reference import Reference
from dubito.claims.triage import sentences
from dubito.core.evidence import Claims, Context
from dubito.core.generation import Generation, Prompt, Turn
from dubito.offline.metrics import auroc
from dubito.scoring.scorers import SCORERS

# The most rows of each set.
ROWS = {
    **dict.fromkeys(RAGTRUTH),
    **dict.fromkeys(FAITHJUDGE, 200),
    **dict.fromkeys((*LEFT_OUT, *WATCHED), 200),
    **dict.fromkeys(("financebench", "memerag")),
}
GROUPS = {"RAGTruth": RAGTRUTH, "faithjudge": FAITHJUDGE, "left out": LEFT_OUT, "watched": WATCHED}
RESAMPLES = 1000
THRESHOLD = 0.5


@dataclass(frozen=True)
class Scored:
    """The answers of one set, as one scorer and judge scored them. An unscored answer counts as 0."""

    rows: list
    reports: list

    def columns(self):
        scores = np.array([report.score or 0 for report in self.reports])
        return scores, np.array([row.is_wrong for row in self.rows])

    def resampled(self):
        """Its measures on all rows, then on resamples of its sources, drawn alike for every system."""
        scores, wrong = self.columns()
        _, source = np.unique([row.source for row in self.rows], return_inverse=True)
        chance, found = np.random.default_rng(len(self.rows)), [measures(scores, wrong)]
        while len(found) <= RESAMPLES:
            times = np.bincount(
                chance.integers(source.max() + 1, size=source.max() + 1), minlength=source.max() + 1
            )
            drawn = np.repeat(np.arange(len(scores)), times[source])
            if 0 < wrong[drawn].sum() < len(drawn):
                found.append(measures(scores[drawn], wrong[drawn]))
        return np.array(found)

    def span_f1(self):
        """F1 over characters, between the labelled spans and each flagged claim's focus, or all of it."""
        counts = Counter()
        for row, report in zip(self.rows, self.reports, strict=True):
            marked = (claim.focus or claim for claim in report.claims if claim.flagged)
            ours, theirs = (
                {at for s in spans for at in range(s.start, s.end)} for spans in (marked, row.unsupported)
            )
            counts.update(both=len(ours & theirs), each=len(ours) + len(theirs))
        return 2 * counts["both"] / counts["each"]


def measures(scores, wrong):
    """AUROC, the shares of wrong and of right answers that are flagged, and F1."""
    flags = scores >= THRESHOLD
    f1 = 2 * (flags & wrong).sum() / (flags.sum() + wrong.sum())
    return auroc(scores, wrong), flags[wrong].mean(), flags[~wrong].mean(), f1


def line(found):
    low, high = np.percentile(found[1:], (2.5, 97.5), axis=0)
    caught, alarms = (f"{found[0, n]:4.0%} ({low[n]:.0%} to {high[n]:.0%})" for n in (1, 2))
    ranking = f"AUROC {found[0, 0]:.3f} ({low[0]:.2f} to {high[0]:.2f})"
    return f"{ranking}  flags {caught} of wrong, {alarms} of right  F1 {found[0, 3]:.2f}"


async def scored(engine, rows):
    return Scored(rows, [await score(engine, row, profile="fast", context=row.context) for row in rows])


def report_sets(results):
    """`results` holds a `Scored` for each set and system. The first system is the baseline."""
    drawn = {name: {system: one.resampled() for system, one in row.items()} for name, row in results.items()}
    for name, row in results.items():
        rows = next(iter(row.values())).rows
        sources = len({one.source for one in rows})
        print(f"{name}: {sum(r.is_wrong for r in rows)} wrong of {len(rows)}, {sources} sources")
        for system, one in row.items():
            spans = f"  span F1 {one.span_f1():.2f}" if name in RAGTRUTH else ""
            unscored = sum(report.score is None for report in one.reports)
            print(f"  {system:12}{line(drawn[name][system])}{spans}, {unscored} unscored")
    for group, names in GROUPS.items():
        if drawn.keys() >= set(names):
            print(f"mean of {group}")
            means = {system: np.mean([drawn[n][system] for n in names], axis=0) for system in drawn[names[0]]}
            for system, mean in means.items():
                gain = (mean - next(iter(means.values())))[:, 0]
                low, high = np.percentile(gain[1:], (2.5, 97.5))
                print(f"  {system:12}{line(mean)}  gain {gain[0]:+.3f} ({low:+.3f} to {high:+.3f})")


def report_lengths(results):
    """The share of right faithjudge answers that are flagged, by their number of claims."""
    for system in results[FAITHJUDGE[0]]:
        flags = {(1, 4): [], (5, 8): [], (9, 999): []}
        for name in FAITHJUDGE:
            for row, report in zip(results[name][system].rows, results[name][system].reports, strict=True):
                for (low, high), found in flags.items():
                    found += [report.verdict == "flag"] * (
                        not row.is_wrong and low <= len(report.claims) <= high
                    )
        print(
            f"  {system:12}",
            *(f"from {low} claims: {fmean(f):.0%} of {len(f)};" for (low, _), f in flags.items()),
        )


async def cases_right(engine, path):
    """How many of the small cases get a verdict that they allow, and the kinds of the others."""
    cases, failed = [json.loads(line) for line in path.read_bytes().splitlines()], Counter()
    for case in cases:
        prompt = Prompt("any", (Turn("user", case["question"]),))
        row = GroundedRow(case, prompt, Generation(case["answer"]), tuple(case["context"]))
        (report,) = (await scored(engine, [row])).reports
        failed[case["kind"]] += report.verdict not in case["verdicts"]
    return f"{len(cases) - failed.total()} of {len(cases)} right; wrong: {dict(+failed)}"


def found_in(row, text):
    answer, passages = Generation(text), row.prompt.sources if row.context is True else row.context
    split = sentences(row.prompt, answer, Context(passages))
    found = findings(text, Claims(split.kind, split.spans), Reference(passages, row.prompt))
    return [figure for finding in found for figure in finding.figures]


def chance_matches(rows):
    """Change one digit of a right answer's amount, and count what the rules then make of it."""
    chance, statuses = random.Random(0), Counter()
    for row in rows:
        text = row.answer.text
        sound = [
            f for f in found_in(row, text) if f.checked.figure.kind == "amount" and not f.checked.is_doubted
        ]
        for figure in chance.sample(sound, min(3, len(sound))):
            digits = [at for at in range(figure.span.start, figure.span.end) if text[at] in "123456789"][:2]
            if digits:
                at = chance.choice(digits)
                changed = text[:at] + chance.choice("123456789".replace(text[at], "")) + text[at + 1 :]
                statuses.update(f.checked.status for f in found_in(row, changed) if f.span == figure.span)
    return ", ".join(
        f"{count / statuses.total():.1%} {status}" for status, count in statuses.most_common()
    ) + (f" of {statuses.total()}")


async def main(arguments):
    sets = {
        name: read_grounded(arguments.data_dir, name, not arguments.fitting_rows, ROWS[name])
        for name in arguments.sets
    }
    if memerag := sets.pop("memerag", None):
        sets["memerag, not English"] = [row for row in memerag if row.fields["task"] != "en"]
    results = {name: {} for name in sets}
    for version, judge in [(1, "lexical"), *((2, judge) for judge in arguments.judges)]:
        async with engine_with(judge, scorer=SCORERS[version], weights=arguments.weights) as engine:
            for name, rows in sets.items():
                results[name][f"{version} {judge}"] = await scored(engine, rows)
            if arguments.cases:
                print(f"cases, {version} {judge}: {await cases_right(engine, arguments.cases)}", flush=True)
    report_sets(results)
    if results.keys() >= set(FAITHJUDGE):
        print("right faithjudge answers flagged, by length")
        report_lengths(results)
    for name in sets.keys() & {"financebench", "faithjudge-summary", "faithjudge-qa"}:
        print(f"changed amounts in {name}: {chance_matches([row for row in sets[name] if not row.is_wrong])}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument(
        "--cases", type=Path, help="JSON lines of question, context, answer, kind and verdicts"
    )
    parser.add_argument(
        "--judges", nargs="*", choices=("verifier", "lexical", "nli"), default=("lexical", "verifier")
    )
    parser.add_argument("--sets", nargs="*", choices=ROWS, default=ROWS)
    parser.add_argument("--weights", type=Path, default=VERIFIER_WEIGHTS, help="the verifier's folder")
    parser.add_argument("--fitting-rows", action="store_true", help="the only ones to look at while tuning")
    asyncio.run(main(parser.parse_args()))
