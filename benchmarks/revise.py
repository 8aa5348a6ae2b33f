"""How many flagged answers `revise` mends, and how many right ones it spoils, on a live model.

    python benchmarks/revise.py DATA_DIR --upstream http://127.0.0.1:8102/v1 --model smol

Questions on a passage go through /v1/messages with no samples, and trivia through chat with samples. Answers
are graded by the normalised match. docs/results/actions.md has the figures.
"""

import argparse
import json
import random
import tempfile
from collections import Counter
from pathlib import Path

import anthropic
import httpx
import openai
from recorded import read_rows
from rig import dubito

from dubito.offline.records import matches

ROWS = {"on_passages": 100, "trivia": 40}
BRIEF = "Answer in one short sentence."
ADMIN = {"authorization": "Bearer admin", "x-dubito-ui": "1"}


def on_passages(proxy, arguments):
    articles = json.loads((arguments.data_dir / "questions" / "xquad.json").read_text())["data"]
    asked = [
        (part["context"], one)
        for article in articles
        for part in article["paragraphs"]
        for one in part["qas"]
    ]
    client = anthropic.Anthropic(base_url=proxy.url.removesuffix("/v1"), api_key="none")
    for passage, one in random.Random(0).sample(asked, ROWS["on_passages"]):
        turns = [{"role": "user", "content": f"{passage}\n\nQuestion: {one['question']} {BRIEF}"}]
        reply = client.messages.create(
            model=arguments.model, max_tokens=48, messages=turns, extra_body={"temperature": 0}
        )
        text = "".join(block.text for block in reply.content)
        yield one["question"], [answer["text"] for answer in one["answers"]], text, reply.uncertainty


def trivia(proxy, arguments):
    client = openai.OpenAI(base_url=proxy.url, api_key="none")
    for row in read_rows(arguments.data_dir, "triviaqa-llama2-7b", held_out=True, limit=ROWS["trivia"]):
        turns = [{"role": "user", "content": f"{row.prompt.request} {BRIEF}"}]
        reply = client.chat.completions.create(
            model=arguments.model, max_tokens=32, messages=turns, temperature=0
        )
        yield row.prompt.request, row.fields["gold"], reply.choices[0].message.content, reply.uncertainty


def measure(ask, policy, arguments):
    policy |= {
        "action": "revise",
        "if_still_flagged": "annotate",
        "on_unscored": "allow",
        "deadline_ms": 600_000,
    }
    settings, counts = {"policies": {"default": policy}, "store_text": True, "admin_key": "admin"}, Counter()
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "dubito.yaml")).write_text(json.dumps(settings))
        with dubito(
            None, ":memory:", "--config", config, "--judge", "auto", "--upstream", arguments.upstream
        ) as proxy:
            for question, gold, text, report in ask(proxy, arguments):
                if "revision" not in report:
                    continue
                address = f"{proxy.url.removesuffix('/v1')}/ui/api/entries/{report['revision']['of']}"
                first = httpx.get(address, headers=ADMIN).json()["transcript"]["answer"]
                was, now = (matches(one, gold) for one in (first, text))
                counts[was, "flagged" if report["verdict"] == "flag" else now] += 1
                if arguments.show:
                    print(
                        f"  {question} {gold[:2]}\n    {first!r}\n    {report['verdict']}: {text!r}",
                        flush=True,
                    )
    for was in (False, True):
        cells = " | ".join(str(counts[was, now]) for now in (True, False, "flagged"))
        print(
            f"| {ask.__name__} ({ROWS[ask.__name__]}) | {'right' if was else 'wrong'} | {cells} |", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--upstream", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--show", action="store_true", help="print each revision")
    given = parser.parse_args()
    print("| Questions | First answer | Now right | Now wrong | Still flagged |\n|---|---|--:|--:|--:|")
    measure(on_passages, {"profile": "fast", "context": True}, given)
    measure(trivia, {}, given)
