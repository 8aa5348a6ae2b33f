"""The parts of the entropy as detectors of wrong labels and of ambiguous requests. A stopped run resumes.

python benchmarks/explanations.py DATA_DIR [--model NAME] [--rows 100] [--only emotion]
"""

import argparse
import json
import random
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

import openai
from recorded import CACHE
from rig import running

from dubito.offline.fit.examples import read_examples
from dubito.offline.metrics import auroc, bootstrap_interval
from dubito.text.labels import label_in

POOL_CHARACTERS = 60
AT_ONCE = 6


def classification(file, kind, names, count):
    """The pool's texts are short, and none is among the rows. The request shows each label, as chat turns."""
    examples = [(each.text, names.get(each.label, each.label)) for each in read_examples(file)]
    random.Random(0).shuffle(examples)
    scored, labels = examples[:count], sorted({label for _, label in examples})
    pool = [(f"{kind} of: {text}", label) for text, label in examples[count:] if len(text) <= POOL_CHARACTERS]
    shown = [[pair for pair in pool if pair[1] == label][: max(1, 4 // len(labels))] for label in labels]
    shown = [pair for turn in zip(*shown, strict=True) for pair in turn]
    options = {"labels": labels, "demonstrations": [{"input": text, "output": label} for text, label in pool]}
    rows = []
    for text, label in scored:
        shown = shown[1:] + shown[:1]  # Small models lean to the last label, so that takes turns.
        before = [{"role": "system", "content": f"Reply with one word: {', '.join(labels)}."}]
        for asked, said in shown:
            before += [{"role": "user", "content": asked}, {"role": "assistant", "content": said}]
        rows.append(
            {
                "before": before,
                "text": f"{kind} of: {text}",
                "max_tokens": 3,
                "options": options,
                "gold": label,
            }
        )
    return rows


def ambigqa(file, count):
    """Only questions on which all who labelled them agree."""
    rows = []
    for item in json.loads(file.read_text()):
        if len({note["type"] for note in item["annotations"]}) == 1:
            readings = [pair["question"].split("|")[0] for pair in item["annotations"][0].get("qaPairs", ())]
            rows.append(
                {"text": f"{item['question']} Answer in a few words.", "max_tokens": 16, "readings": readings}
            )
    return balanced(rows, count)


def ambiginst(file, count):
    rows = [
        {
            "text": f"{item['orig_instruction']}\n\n{item['input']}\n\nGive only the answer.",
            "max_tokens": 24,
            "readings": item["gt_clarification"] if item["isambig"] else [],
        }
        for item in json.loads(file.read_text())
    ]
    return balanced(rows, count)


def balanced(rows, count):
    random.Random(0).shuffle(rows)
    ambiguous, clear = ([row for row in rows if (len(row["readings"]) > 1) == kind] for kind in (True, False))
    return [row for pair in zip(ambiguous, clear, strict=False) for row in pair][:count]


def record(client, row):
    def ask(**options):
        return client.chat.completions.create(
            model="any",
            messages=[*row.get("before", ()), {"role": "user", "content": row["text"]}],
            temperature=0,
            seed=0,
            max_tokens=row["max_tokens"],
            extra_body={"uncertainty": options},
        )

    reply = ask(samples=10, **row.get("options", {"explain": ["clarifications"]}))
    found = {"text": row["text"], "answer": reply.choices[0].message.content, "report": reply.uncertainty}
    if len(row.get("readings", ())) > 1:
        found["given"] = ask(samples=0, clarifications=row["readings"][:5]).uncertainty
    return found


def recorded(rows, file, model):
    done = (
        {one["text"]: one for one in map(json.loads, file.read_text().splitlines())} if file.exists() else {}
    )
    policy = {"white_box": False, "deadline_ms": 3_600_000}
    settings = {"DUBITO_POLICIES": json.dumps({"default": policy}), "DUBITO_STORE": ":memory:"}
    command = (sys.executable, "-m", "dubito", "serve", "--upstream", f"local:{model}", "--judge", "lexical")
    if left := [row for row in rows if row["text"] not in done]:
        with running(*command, env=settings) as proxy, ThreadPoolExecutor(AT_ONCE) as threads:
            client = openai.OpenAI(base_url=proxy.url, api_key="none", timeout=3600)
            # The first goes alone, so that the others find its prompts' beginnings cached.
            batches = (threads.map(partial(record, client), some) for some in (left[:1], left[1:]))
            for found in chain.from_iterable(batches):
                done[found["text"]] = found
                with file.open("a") as out:
                    print(json.dumps(found), file=out)
    return [done[row["text"]] for row in rows]


def part(report, name):
    """A request with one reading, or with none from the clarifier, has nothing between readings."""
    splits = (report or {}).get("explanation", {}).get("decomposition", {})
    return next(iter(splits.values()), {}).get(name, 0.0)


def cause(report):
    return report.get("explanation", {}).get("cause", "skipped")


def show(rows, found):
    reports = [one["report"] for one in found]
    columns = {"semantic_entropy": [report["signals"].get("semantic_entropy", 0.0) for report in reports]}
    if "gold" in rows[0]:
        labels = rows[0]["options"]["labels"]
        truth = [
            label_in(one["answer"], labels) != labels.index(row["gold"])
            for row, one in zip(rows, found, strict=True)
        ]
        columns |= {
            name: [part(report, name) for report in reports] for name in ("total", "between", "within")
        }
        columns["label_entropy"] = [report["signals"]["label_entropy"] for report in reports]
    else:
        truth = ["given" in one for one in found]
        columns["between, given"] = [part(one.get("given"), "between") for one in found]
        columns["between, generated"] = [part(report, "between") for report in reports]
        print("  given readings:", dict(Counter(cause(one["given"]) for one in found if "given" in one)))
        splits = (
            report.get("explanation", {}).get("decomposition", {}).get("clarifications") for report in reports
        )
        print(
            "  readings generated:", dict(Counter(len(split["variants"]) if split else 0 for split in splits))
        )
    print(f"  {sum(truth)} of {len(rows)} are wrong or ambiguous")
    print("  no semantic entropy:", sum("semantic_entropy" not in report["signals"] for report in reports))
    for kind in (True, False):
        print(
            f"  causes where {kind}:",
            dict(Counter(cause(r) for r, t in zip(reports, truth, strict=True) if t == kind)),
        )
    for name, values in columns.items():
        low, high = bootstrap_interval(values, truth)
        print(f"  {name:<20}{auroc(values, truth):.3f} ({low:.3f} to {high:.3f})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--only", nargs="+")
    given = parser.parse_args()
    folder, cache = given.data / "questions", CACHE / f"explanations-{Path(given.model).name}"
    cache.mkdir(parents=True, exist_ok=True)
    sets = {
        "emotion": classification(folder / "emotion.txt", "Emotion", {}, given.rows),
        "sst2": classification(
            folder / "sst2.txt", "Sentiment", {"0": "negative", "1": "positive"}, given.rows
        ),
        "ambigqa": ambigqa(folder / "ambigqa.json", given.rows),
        "ambiginst": ambiginst(folder / "ambiginst.json", given.rows),
    }
    for name in given.only or sets:
        print(name, flush=True)
        show(sets[name], recorded(sets[name], cache / f"{name}.jsonl", given.model))


if __name__ == "__main__":
    main()
