"""What a witness adds, through a running proxy, on held-out questions.

    python benchmarks/witnesses.py DATA_DIR [--only trivia others long] [--plot docs/results/witnesses.svg]

For UQLM's line on the plot, first run `uqlm_scores.py DATA_DIR --rows 300 --samples 2 4 10` with `--sets`
naming the two TriviaQA files. docs/results/witnesses.md describes the method.
"""

import argparse
import asyncio
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
from chats import changed, everyday, longform
from detection import labels, ranked, read_uqlm
from recorded import CACHE, by_model, read_rows, witnessed
from replay import replaying
from tool_calls import SAMPLED, SERVED, rows_of

from dubito.offline.metrics import auroc, bootstrap_interval
from dubito.text.terms import normalised

LLAMA, MISTRAL, SMOL = "triviaqa-llama2-7b", "triviaqa-mistral-7b", "triviaqa-smollm2-1.7b"
ALONE = {"witnesses": []}
LINES = {
    "Dubito with a witness": [{"samples": 1}, {}, {"samples": 5}, {"profile": "thorough"}],
    "Dubito alone": [
        {"samples": 2, **ALONE},
        ALONE,
        {"samples": 5, **ALONE},
        {"profile": "thorough", **ALONE},
    ],
}
UQLM_SAMPLES = (2, 4, 10)
ONE_ANSWER_EACH = {
    "mmlu-pro": [
        ("Meta-Llama-3_1-70B-Instruct", "gemini-1.5-flash-002"),
        ("gemini-1.5-pro-002", "Meta-Llama-3_1-70B-Instruct"),
        ("gemini-1.5-pro-002", "Meta-Llama-3_1-8B-Instruct"),
    ],
    "simpleqa-czech": [
        ("gpt-4o-2024-11-20", "claude-3-5-sonnet-20241022"),
        ("gpt-4o-2024-11-20", "gpt-4o-mini-2024-07-18"),
    ],
}
HEADER = (
    "| Answers | Setup | AUROC | Wrong flagged | Right flagged | Unscored | Extra answers |\n"
    + "|---" * 7
    + "|"
)


class Run:
    """The reports of one setup on some rows."""

    def __init__(self, rows, reports):
        self.rows, self.reports, self.wrong = rows, reports, labels(rows)
        self.scores = ranked(report["score"] for report in reports)
        self.flagged = np.array([report["verdict"] == "flag" for report in reports])
        self.extra = np.array([report["extra_answers"] for report in reports])

    @classmethod
    async def of(cls, replay, rows, **options):
        return cls(rows, [await replay.report(row, **options) for row in rows])

    def only(self, is_kept):
        kept = [(row, report) for row, report in zip(self.rows, self.reports, strict=True) if is_kept(row)]
        return Run(*zip(*kept, strict=True))

    @property
    def auroc(self):
        return auroc(self.scores, self.wrong)

    def show(self, name, setup):
        low, high = bootstrap_interval(self.scores, self.wrong)
        shares = (self.flagged[self.wrong], self.flagged[~self.wrong], np.isinf(self.scores))
        cells = [f"{name} ({len(self.rows):,})", setup, f"{self.auroc:.3f} ({low:.3f} to {high:.3f})"]
        cells += [
            *(f"{share.mean():.0%}" for share in shares),
            f"{self.extra.mean():.1f}, at most {self.extra.max()}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def is_always_said(row):
    return {normalised(sample.text) for sample in row.samples} == {normalised(row.answer.text)}


async def trivia(replay, read, arguments):
    sets = {a: witnessed(read(a), read(b)) for a, b in ((LLAMA, MISTRAL), (MISTRAL, LLAMA))}
    runs = {
        title: [{name: await Run.of(replay, rows, **each) for name, rows in sets.items()} for each in setups]
        for title, setups in LINES.items()
    }
    for title, setups in LINES.items():
        for options, found in zip(setups, runs[title], strict=True):
            for name, run in found.items():
                run.show(name, f"{title} {options}")
    for title in LINES:
        for name, run in runs[title][1].items():
            run.only(is_always_said).show(f"{name}, all ten samples the same", title)
    if arguments.plot:
        arguments.plot.write_text(plot(points_of(runs, arguments.uqlm)))


def points_of(runs, path):
    """Mean AUROC by extra answers, on the rows that UQLM has scored, with its best scorer at each count."""
    uqlm = {count: read_uqlm(path, count) for count in UQLM_SAMPLES}
    reached = {
        name: set.intersection(*(set(each[name]) for each in uqlm.values())) for name in (LLAMA, MISTRAL)
    }

    def shared(found):
        return {
            name: run.only(lambda row, n=name: row.fields["id"] in reached[n]) for name, run in found.items()
        }

    points = {
        title: [
            (fmean(run.extra.mean() for run in both.values()), fmean(run.auroc for run in both.values()))
            for both in map(shared, found)
        ]
        for title, found in runs.items()
    }
    both, points["UQLM's best scorer"] = shared(runs["Dubito alone"][0]), []
    for count, scored in uqlm.items():
        areas = {
            scorer: fmean(
                auroc([-scored[name][row.fields["id"]]["scores"][scorer] for row in run.rows], run.wrong)
                for name, run in both.items()
            )
            for scorer in next(iter(scored[LLAMA].values()))["scores"]
        }
        print(f"UQLM at {count} samples: {(best := max(areas, key=areas.get))}")
        points["UQLM's best scorer"].append((count, areas[best]))
    print([len(run.rows) for run in both.values()], {t: np.round(p, 3).tolist() for t, p in points.items()})
    return points


def plot(points):
    def x(answers):
        return 60 + 32 * answers

    def y(area):
        return 270 - 1000 * (area - 0.7)

    parts = ['<rect width="680" height="320" fill="white"/>']
    for area in np.arange(0.7, 0.951, 0.05):
        parts.append(f'<path d="M60 {y(area):.0f}H508" stroke="#ddd"/>')
        parts.append(f'<text x="24" y="{y(area) + 4:.0f}">{area:.2f}</text>')
    parts += [f'<text x="{x(count) - 4}" y="288">{count}</text>' for count in range(0, 15, 2)]
    parts.append('<text x="180" y="310">Extra answers for each answer, on average</text>')
    parts.append('<text x="14" y="10">AUROC</text>')
    for (title, line), colour in zip(points.items(), ("#0b6e4f", "#1f5fbf", "#b4530a"), strict=True):
        spots = [(round(x(answers)), round(y(area))) for answers, area in sorted(line)]
        parts.append(
            f'<polyline points="{" ".join(f"{a},{b}" for a, b in spots)}" fill="none" stroke="{colour}"/>'
        )
        parts += [f'<circle cx="{a}" cy="{b}" r="4" fill="{colour}"/>' for a, b in spots]
        nudge = 16 if title.startswith("UQLM") else 0
        parts.append(
            f'<text x="{spots[-1][0] + 10}" y="{spots[-1][1] + nudge}" fill="{colour}">{title}</text>'
        )
    head = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 -6 680 326" style="font: 13px sans-serif">'
    return "\n".join([head, *parts, "</svg>\n"])


async def others(replay, read, arguments):
    for name, witness in (
        (LLAMA, SMOL),
        ("nq-llama2-7b", "nq-mistral-7b"),
        ("nq-mistral-7b", "nq-llama2-7b"),
    ):
        rows = witnessed(read(name), read(witness))
        for options in ({}, ALONE, {"samples": 2}, {"samples": 2, **ALONE}):
            (await Run.of(replay, rows, **options)).show(f"{name} by {witness}", str(options))
    # These have no samples, and a witness that is asked again has nothing more to say.
    for name, pairs in ONE_ANSWER_EACH.items():
        models = by_model(read(name))
        for model, witness in pairs:
            rows = witnessed(models[model], models[witness])
            (await Run.of(replay, rows, samples=0)).show(f"{name}, {model}", witness)
    models = by_model(rows_of(arguments.data_dir, "bfcl", not arguments.fitting_rows))
    rows = [row for row in witnessed(models[SERVED], models[SAMPLED[1]]) if row.answer.tool_calls]
    for options in ({}, ALONE):
        (await Run.of(replay, rows, samples=0, **options)).show(f"bfcl, {SERVED}", f"{SAMPLED[1]} {options}")


async def long(replay, read, arguments):
    held_out = not arguments.fitting_rows
    models = by_model(longform(arguments.data_dir, held_out))
    rows = [
        row
        for name, witness in (
            ("gpt-4", "llama-3-70b-instruct"),
            ("gpt-3.5-turbo", "gpt-4"),
            ("llama-3-70b-instruct", "gpt-4"),
        )
        for row in witnessed(models[name], models[witness])
    ]
    for options in ({}, ALONE):
        (await Run.of(replay, rows, **options)).show("longform", str(options))
    # Every sample repeats the answer, wrong or not, so that only the witness can raise a flag.
    chats = everyday(arguments.data_dir, held_out)["alpacaeval-models"]
    sets = {"as they are": chats} | {
        f"a changed {sort}": list(changed(chats, sort, 2)) for sort in ("number", "name")
    }
    for name, rows in sets.items():
        sure = [replace(row, samples=[row.answer] * 5, witnesses={"other": row.samples}) for row in rows]
        flagged = [(await replay.report(row))["verdict"] == "flag" for row in sure]
        print(f"Everyday answers, {name}: {fmean(flagged):.1%} of {len(rows)} flagged", flush=True)


async def main(arguments):
    print(HEADER)
    async with replaying() as replay:
        for part in arguments.only:
            await PARTS[part](
                replay,
                lambda name: read_rows(arguments.data_dir, name, not arguments.fitting_rows),
                arguments,
            )


PARTS = {part.__name__: part for part in (trivia, others, long)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data_dir")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--plot", type=Path, help="where to draw detection against extra answers")
    parser.add_argument("--uqlm", type=Path, default=CACHE / "uqlm.jsonl")
    parser.add_argument("--fitting-rows", action="store_true", help="the only ones to look at while tuning")
    asyncio.run(main(parser.parse_args()))
