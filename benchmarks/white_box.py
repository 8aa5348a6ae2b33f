"""White-box signals on questions over a passage, through a live proxy. A stopped run resumes.

python benchmarks/white_box.py DATA_DIR [--model NAME] [--fitting 400] [--held-out 200]
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import openai
from recorded import CACHE
from rig import running
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dubito.offline.metrics import auroc, bootstrap_interval
from dubito.offline.records import matches

DUBITO = (sys.executable, "-m", "dubito")
SETTINGS = {"temperature": 0, "max_tokens": 24}
SIGNALS = (
    *("feature_gaps", "context_contrast", "mean_nll", "semantic_entropy"),
    *("pmi", "conditional_pmi", "p_true", "eigenscore", "full_token_entropy"),
)


def questions(data, held_out, limit):
    """Articles alternate between the two parts. The rows are spread over all of a part's passages."""
    articles = json.loads((data / "questions" / "xquad.json").read_text())["data"][held_out::2]
    passages = [passage for article in articles for passage in article["paragraphs"]]
    places = sorted((turn, at) for at, passage in enumerate(passages) for turn in range(len(passage["qas"])))
    rows = []
    for at, turn in sorted((at, turn) for turn, at in places[:limit]):
        asked = passages[at]["qas"][turn]
        messages = [
            {"role": "system", "content": passages[at]["context"]},
            {"role": "user", "content": f"{asked['question']} Answer in a few words."},
        ]
        gold = [answer["text"] for answer in asked["answers"]]
        rows.append({"id": asked["id"], "passage": at, "messages": messages, "gold": gold, **SETTINGS})
    return rows


def fit(rows, model, folder):
    if not (fitted := folder / "feature-gaps.json").exists():
        (file := folder / "fitting.jsonl").write_text("\n".join(map(json.dumps, rows)))
        command = ("fit", "feature-gaps", file, "--upstream", f"local:{model}", "--out", fitted)
        subprocess.run([*DUBITO, *command], check=True)
    return fitted


def record(rows, model, fitted, folder):
    file = folder / "reports.jsonl"
    done = {row["id"]: row for row in map(json.loads, file.read_text().splitlines())} if file.exists() else {}
    policy = {"profile": "thorough", "context": True, "feature_gaps": str(fitted), "deadline_ms": 3_600_000}
    settings = {"DUBITO_POLICIES": json.dumps({"default": policy}), "DUBITO_STORE": ":memory:"}
    if left := [row for row in rows if row["id"] not in done]:
        with running(*DUBITO, "serve", "--upstream", f"local:{model}", env=settings) as proxy:
            client = openai.OpenAI(base_url=proxy.url, api_key="none")
            for row in left:
                reply = client.chat.completions.create(
                    model=model, messages=row["messages"], seed=0, **SETTINGS
                )
                done[row["id"]] = row | {
                    "answer": reply.choices[0].message.content,
                    "report": reply.uncertainty,
                }
                with file.open("a") as out:
                    print(json.dumps(done[row["id"]]), file=out)
    return [done[row["id"]] for row in rows]


def gain(with_it, without, is_wrong, groups):
    """The difference in AUROC, with its interval. Rows are resampled by their numbers, so that pairs stay."""

    def difference(drawn, labels):
        at = np.asarray(drawn, dtype=int)
        return auroc(with_it[at], labels) - auroc(without[at], labels)

    numbers = np.arange(len(is_wrong))
    return difference(numbers, is_wrong), *bootstrap_interval(numbers, is_wrong, difference, groups=groups)


def show(rows):
    whole = [
        row
        for row in rows
        if row["report"]["score"] is not None and set(SIGNALS) <= set(row["report"]["signals"])
    ]
    is_wrong = np.array([not matches(row["answer"], row["gold"]) for row in whole])
    groups = [row["passage"] for row in whole]
    score = logit(np.clip([row["report"]["score"] for row in whole], 1e-4, 1 - 1e-4))
    print(f"{len(whole)} of {len(rows)} answers have every signal; {is_wrong.mean():.0%} of those are wrong")

    nll = [row["report"]["signals"]["mean_nll"] for row in whole]  # It costs nothing.

    def out_of_fold(*columns):
        model, inputs = make_pipeline(StandardScaler(), LogisticRegression()), np.column_stack(columns)
        return cross_val_predict(
            model, inputs, is_wrong, groups=groups, cv=GroupKFold(10), method="decision_function"
        )

    for name in ("score", *SIGNALS):
        values = score if name == "score" else np.array([row["report"]["signals"][name] for row in whole])
        low, high = bootstrap_interval(values, is_wrong, groups=groups)
        added = gain(out_of_fold(score, nll, values), out_of_fold(score, nll), is_wrong, groups)
        print(f"{name:<20}{auroc(values, is_wrong):.3f} ({low:.3f} to {high:.3f})", end="")
        print(
            "   beside the score and mean_nll {:+.3f} ({:+.3f} to {:+.3f})".format(*added)
            if name not in ("score", "mean_nll")
            else ""
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--fitting", type=int, default=400)
    parser.add_argument("--held-out", type=int, default=200)
    given = parser.parse_args()
    folder = (CACHE / f"white-box-{Path(given.model).name}").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    fitted = fit(questions(given.data, False, given.fitting), given.model, folder)
    show(record(questions(given.data, True, given.held_out), given.model, fitted, folder))


if __name__ == "__main__":
    main()
