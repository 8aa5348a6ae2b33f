"""Record a model's extractions for benchmarks/fields.py. A stopped run resumes.

python benchmarks/record_fields.py http://127.0.0.1:8112/v1 smol [--documents 60]
"""

import argparse
import asyncio
import json
from pathlib import Path

import openai
from extraction import documents

RECORDING = Path(__file__).parent / ".cache" / "fields.jsonl"
DOCUMENTS = 60
# llama.cpp refuses a call for more choices than it has slots, which are four by default.
SAMPLES = 4
BATCH = 6


def recorded():
    lines = RECORDING.read_text().splitlines() if RECORDING.exists() else []
    return {row["id"]: row for row in map(json.loads, lines)}


def layout_of(document):
    """The request's `response_format`."""
    layout = {"name": document.template, "schema": document.schema, "strict": True}
    return {"type": "json_schema", "json_schema": layout}


async def ask(client, model, document, **settings):
    reply = await client.chat.completions.create(
        model=model,
        messages=document.messages,
        max_tokens=120,
        response_format=layout_of(document),
        **settings,
    )
    return reply.choices


async def record(client, model, batch):
    """The answer is greedy, and the samples are drawn as the proxy draws them. Like calls batch best."""
    greedy = {"temperature": 0, "logprobs": True, "top_logprobs": 2}
    answers = await asyncio.gather(*(ask(client, model, one, **greedy) for one in batch))
    drawn = await asyncio.gather(*(ask(client, model, one, temperature=1, n=SAMPLES) for one in batch))
    return [
        {
            "id": document.id,
            "model": model,
            "messages": document.messages,
            "answer": answer.message.content,
            "logprobs": [token.to_dict() for token in answer.logprobs.content],
            "samples": [
                {"text": s.message.content, "truncated": s.finish_reason == "length"} for s in samples
            ],
        }
        for document, [answer], samples in zip(batch, answers, drawn, strict=True)
    ]


async def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("model")
    parser.add_argument("--documents", type=int, default=DOCUMENTS)
    options = parser.parse_args()
    client, done = openai.AsyncOpenAI(base_url=options.url, api_key="none"), recorded()
    wanted = [document for document in documents(options.documents) if document.id not in done]
    RECORDING.parent.mkdir(exist_ok=True)
    for start in range(0, len(wanted), BATCH):
        rows = await record(client, options.model, wanted[start : start + BATCH])
        with RECORDING.open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
        print(f"{start + len(rows)} of {len(wanted)}", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
