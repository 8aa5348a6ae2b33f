"""Flags on chat assistants' replies whose samples repeat their errors, with and without a witness.

    python benchmarks/assistants.py

assistants.jsonl is model-written and model-labelled. It is held out: make no rule from reading it.
"""

import asyncio
import json
from pathlib import Path

from everyday import share
from recorded import Row, engine_with, score

from dubito.core.generation import Generation, Prompt, Turn

CASES = Path(__file__).with_suffix(".jsonl")


def row_of(fields, has_witness):
    prompt = Prompt(fields["model"], tuple(Turn(one["role"], one["content"]) for one in fields["messages"]))
    said = [Generation(one["text"], model=one.get("model", "")) for one in fields["samples"]]
    witnesses = {"witness": [one for one in said if one.model]} if has_witness else {}
    return Row(
        fields, prompt, Generation(fields["answer"]), [one for one in said if not one.model], witnesses
    )


async def main(cases):
    print("|The two models' styles|Witness|Wrong flagged|Right flagged|\n|---|---|---|---|")
    async with engine_with("verifier") as engine:
        for styles in ("alike", "unlike"):
            for has_witness in (False, True):
                rows = [row_of(fields, has_witness) for fields in cases if fields["styles"] == styles]
                cells = []
                for is_wrong in (True, False):
                    chosen = [row for row in rows if row.is_wrong == is_wrong]
                    cells.append(
                        share(chosen, [(await score(engine, row)).verdict == "flag" for row in chosen])
                    )
                print(f"|{styles.title()}|{'Yes' if has_witness else 'No'}|{'|'.join(cells)}|", flush=True)


if __name__ == "__main__":
    asyncio.run(main([json.loads(line) for line in CASES.read_text(encoding="utf-8").splitlines()]))
