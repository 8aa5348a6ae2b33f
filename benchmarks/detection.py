"""Measure how well whole answers are scored, on held-out rows, beside UQLM on the same rows.

    python benchmarks/detection.py DATA_DIR

Run uqlm_scores.py first: the comparison takes the rows that it has reached. The NLI judge's verdicts and the
timings are cached in benchmarks/.cache, so a rerun takes a minute. `--retime` measures the time again.
"""

import argparse
import asyncio
import json
import os
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np
import psutil
from recorded import CACHE, Row, engine_with, read_rows, score

from dubito.core.report import Report
from dubito.offline.metrics import auroc, bootstrap_interval

SETS = ["triviaqa-llama2-7b", "triviaqa-mistral-7b", "nq-llama2-7b", "nq-mistral-7b", "sentences-gpt35"]
WITH_LOGPROBS, WORKED = "triviaqa-smollm2-1.7b", "gsm8k-llama31-8b"
BASELINES = {WITH_LOGPROBS: "fast", WORKED: "the last number"}
RESAMPLES = 1000

Sets = dict[str, list[Row]]
Scores = dict[str, np.ndarray]


@dataclass(frozen=True)
class Setup:
    judge: str
    options: dict
    policy: dict = field(default_factory=dict)

    async def reports(self, sets: Sets) -> dict[str, list[Report]]:
        async with engine_with(self.judge) as engine:
            return {
                name: [await score(engine, row, self.policy, **self.options) for row in rows]
                for name, rows in sets.items()
            }


COMPARED = {
    "thorough": Setup("nli", {"profile": "thorough"}),
    "balanced": Setup("nli", {"profile": "balanced"}),
    "samples: 4": Setup("nli", {"samples": 4}),
    "thorough, lexical": Setup("lexical", {"profile": "thorough"}),
    "balanced, lexical": Setup("lexical", {"profile": "balanced"}),
}
ALONE = [
    (WITH_LOGPROBS, "fast", Setup("lexical", {"profile": "fast"})),
    (WITH_LOGPROBS, "sampling: after", Setup("nli", {}, {"sampling": "after"})),
    (WITH_LOGPROBS, "sampling: after, lexical", Setup("lexical", {}, {"sampling": "after"})),
    *((WITH_LOGPROBS, title, setup) for title, setup in COMPARED.items()),
    (WORKED, "4 samples", Setup("nli", {"samples": 4})),
    (WORKED, "4 samples, lexical", Setup("lexical", {"samples": 4})),
]


def print_table(title: str, header: list[str], rows: list[list]) -> None:
    print(f"\n{title}\n\n|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for row in rows:
        print(
            "|",
            " | ".join(f"{cell:.3f}" if isinstance(cell, float) else cell for cell in row),
            "|",
            flush=True,
        )


def ranked(values) -> np.ndarray:
    """As in `dubito eval`, what has no value ties for the most doubtful."""
    return np.array([np.inf if value is None else value for value in values])


def labels(rows: list[Row]) -> np.ndarray:
    return np.array([row.is_wrong for row in rows])


def areas(scores: Scores, sets: Sets) -> list[float]:
    return [auroc(scores[name], labels(rows)) for name, rows in sets.items()]


def difference(ours: Scores, theirs: Scores, sets: Sets) -> str:
    """A paired bootstrap of the mean AUROC. It draws questions, since the sets share them."""
    questions = sorted({row.fields["id"] for rows in sets.values() for row in rows})
    places = {name: np.searchsorted(questions, [row.fields["id"] for row in sets[name]]) for name in sets}
    is_wrong = {name: labels(rows) for name, rows in sets.items()}

    def gap(times_drawn: np.ndarray) -> float:
        drawn = {name: np.repeat(np.arange(len(at)), times_drawn[at]) for name, at in places.items()}
        return fmean(
            auroc(ours[name][at], is_wrong[name][at]) - auroc(theirs[name][at], is_wrong[name][at])
            for name, at in drawn.items()
        )

    def has_both_labels(times_drawn: np.ndarray) -> bool:
        return all(len(set(is_wrong[name][times_drawn[at] > 0])) == 2 for name, at in places.items())

    count = len(questions)
    draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, RESAMPLES)
    low, high = np.quantile([gap(draw) for draw in draws if has_both_labels(draw)], [0.025, 0.975])
    return f"{gap(np.ones(count, dtype=int)):+.3f} ({low:+.3f} to {high:+.3f})"


def cpu_seconds() -> float:
    """Of this process and the judge's."""
    children = [child.cpu_times() for child in psutil.Process().children()]
    return time.process_time() + sum(times.user + times.system for times in children)


def rows_to_time(sets: Sets, count: int) -> list[tuple[str, Row]]:
    """No question twice, so that no row rides on the judge's memory of another."""
    chosen: dict[str, tuple[str, Row]] = {}
    for name, rows in sets.items():
        fresh = [row for row in rows if row.fields["id"] not in chosen]
        chosen |= {row.fields["id"]: (name, row) for row in fresh[:count]}
    return list(chosen.values())


async def milliseconds(title: str, rows: list[Row], warm_up: Row, retime: bool) -> float:
    path = CACHE / "detection_times.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    key, setup = f"{title} {' '.join(row.fields['id'] for row in rows)}", COMPARED[title]
    if retime or key not in known:
        async with engine_with(setup.judge, remembers=False) as engine:
            await score(engine, warm_up, **setup.options)
            started = cpu_seconds()
            for row in rows:
                await score(engine, row, **setup.options)
            known[key] = 1000 * (cpu_seconds() - started) / len(rows)
        path.write_text(json.dumps(known))
    return known[key]


def read_uqlm(path: Path, samples: int = 10) -> dict[str, dict[str, dict]]:
    """Without a last line that is still being written."""
    found = defaultdict(dict)
    for line in map(json.loads, path.read_text().split("\n")[:-1]):
        if line["samples"] == samples:
            found[line["set"]][line["id"]] = line
    return found


async def against_uqlm(every: Sets, options: argparse.Namespace) -> None:
    uqlm = read_uqlm(options.uqlm)
    sets = {name: [row for row in every[name] if row.fields["id"] in uqlm[name]] for name in SETS}
    scorers = list(next(iter(uqlm[SETS[0]].values()))["scores"])

    def of_uqlm(sets: Sets) -> dict[str, Scores]:
        return {
            scorer: {
                name: -np.array([uqlm[name][row.fields["id"]]["scores"][scorer] for row in rows])
                for name, rows in sets.items()
            }
            for scorer in scorers
        }

    def comparison(sets: Sets, ours: dict[str, Scores]) -> dict[str, list]:
        theirs = of_uqlm(sets)
        found = {scorer: areas(theirs[scorer], sets) for scorer in scorers}
        best, *rest = sorted(scorers, key=lambda scorer: -fmean(found[scorer]))
        lines = {
            title: (areas(ours[title], sets), difference(ours[title], theirs[best], sets)) for title in ours
        }
        lines |= {scorer: (found[scorer], "") for scorer in (best, *rest)}
        lines["UQLM's best on each set"] = ([max(each) for each in zip(*found.values(), strict=True)], "")
        return {title: [*each, fmean(each), gap] for title, (each, gap) in lines.items()}

    timed = rows_to_time(sets, options.timed_rows)
    costs = {}
    for title in COMPARED:  # Before any other scoring, which would fill the lexical judge's caches.
        spent = await milliseconds(title, [row for _, row in timed], every[SETS[0]][-1], options.retime)
        costs[title] = [f"{spent:,.1f}"]
    for scorer in scorers:
        seconds = fmean(uqlm[name][row.fields["id"]]["cpu_seconds"][scorer] for name, row in timed)
        costs[scorer] = ["10", f"{1000 * seconds:,.1f}"]
    ours = {}
    for title, setup in COMPARED.items():
        reports = await setup.reports(sets)
        ours[title] = {name: ranked(report.score for report in reports[name]) for name in SETS}
        costs[title].insert(0, f"{fmean(r.usage.samples for each in reports.values() for r in each):.2f}")

    def show(title: str, sets: Sets, ours: dict[str, Scores], costs: dict[str, list]) -> None:
        header = ["", *(f"{name} ({len(sets[name])})" for name in SETS), "Mean", "Above UQLM's best (95%)"]
        lines = [[name, *line, *costs.get(name, [])] for name, line in comparison(sets, ours).items()]
        print_table(title, header + (["Samples", "CPU ms"] if costs else []), lines)

    show(
        f"AUROC, with unscored answers as the most doubtful. Time is on {len(timed)} rows.", sets, ours, costs
    )
    # Refusals are unscored and labelled wrong, which flatters Dubito above.
    kept = {name: np.isfinite([each[name] for each in ours.values()]).all(axis=0) for name in SETS}
    show(
        "AUROC on the answers that Dubito scores.",
        {name: [sets[name][at] for at in np.flatnonzero(kept[name])] for name in SETS},
        {title: {name: each[name][kept[name]] for name in SETS} for title, each in ours.items()},
        {},
    )


def by_last_number(row: Row) -> float:
    """The baseline for worked reasoning: the share of samples whose last number is not the answer's."""

    def last(text: str) -> list[float]:
        return [float(found.replace(",", "")) for found in re.findall(r"-?\d[\d,]*(?:\.\d+)?", text)[-1:]]

    return fmean(last(sample.text) != last(row.answer.text) for sample in row.samples)


async def without_uqlm(every: Sets) -> None:
    lines, found = [], {(WORKED, BASELINES[WORKED]): ranked(map(by_last_number, every[WORKED]))}
    for name, title, setup in [
        *ALONE,
        *((name, "thorough, lexical", COMPARED["thorough, lexical"]) for name in SETS),
    ]:
        reports, is_wrong = (await setup.reports({name: every[name]}))[name], labels(every[name])
        scores = found[name, title] = ranked(report.score for report in reports)
        low, high = bootstrap_interval(scores, is_wrong)
        passed = np.array([report.verdict == "pass" for report in reports])
        flagged = np.array([report.verdict == "flag" for report in reports])
        lines.append(
            [
                f"{name} ({len(reports):,})",
                title,
                f"{auroc(scores, is_wrong):.3f} ({low:.3f} to {high:.3f})",
                f"{fmean(report.usage.samples for report in reports):.2f}",
                *(
                    f"{share.mean():.0%}"
                    for share in (flagged[is_wrong], flagged[~is_wrong], ~passed & ~flagged)
                ),
            ]
        )
    header = ["Set", "Setup", "AUROC (95%)", "Samples", "Wrong flagged", "Right flagged", "Unscored"]
    print_table("Every held-out row.", header, lines)
    gaps = [
        [
            name,
            title,
            f"{baseline}, {auroc(found[name, baseline], labels(every[name])):.3f}",
            difference({name: found[name, title]}, {name: found[name, baseline]}, {name: every[name]}),
        ]
        for name, title, _ in ALONE
        if title != (baseline := BASELINES[name])
    ]
    print_table("Against a baseline on the same rows.", ["Set", "Setup", "Baseline", "Above it (95%)"], gaps)


async def by_signal(every: Sets, count: int) -> None:
    """Only one set has the logprobs that half the signals need, so the sentence set stands beside it."""
    async with engine_with("lexical") as engine:
        names = list(engine.registry.estimators)
    columns = {}
    for name, judge in ((name, judge) for name in (WITH_LOGPROBS, SETS[-1]) for judge in ("nli", "lexical")):
        rows = every[name][: count if name == WITH_LOGPROBS else count // 2]
        reports = (await Setup(judge, {"samples": 10, "signals": tuple(names)}).reports({name: rows}))[name]
        scored = [
            (row, report) for row, report in zip(rows, reports, strict=True) if report.score is not None
        ]
        values = {signal: [report.signals.get(signal) for _, report in scored] for signal in names}
        values["score"] = [report.score for _, report in scored]
        is_wrong = labels([row for row, _ in scored])
        columns[f"{name} ({len(scored)}), {judge}"] = [
            auroc(ranked(each), is_wrong) if any(value is not None for value in each) else ""
            for each in values.values()
        ]
    lines = [list(line) for line in zip([*names, "score"], *columns.values(), strict=True)]
    print_table("AUROC of each signal with 10 samples, on scored answers.", ["Signal", *columns], lines)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--uqlm", type=Path, default=CACHE / "uqlm.jsonl")
    parser.add_argument("--timed-rows", type=int, default=20, help="rows a set on which time is measured")
    parser.add_argument("--signal-rows", type=int, default=120, help="rows for the table of signals")
    parser.add_argument("--retime", action="store_true")
    parser.add_argument("--only", choices=["uqlm", "profiles", "signals"])
    options = parser.parse_args()
    if options.only in (None, "uqlm") and not options.uqlm.exists():
        parser.error(f"{options.uqlm} is missing: run uqlm_scores.py, or pass --only profiles")
    os.environ["OMP_NUM_THREADS"] = "1"  # For the judge's process, as UQLM was timed on one thread.
    every = {name: read_rows(options.data, name, held_out=True) for name in (*SETS, WITH_LOGPROBS, WORKED)}
    if options.only in (None, "uqlm"):
        await against_uqlm(every, options)
    if options.only in (None, "profiles"):
        await without_uqlm(every)
    if options.only in (None, "signals"):
        await by_signal(every, options.signal_rows)


if __name__ == "__main__":
    asyncio.run(main())
