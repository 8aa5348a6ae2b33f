"""Step 4: AUROC of an exported model, for claims, and for answers by their worst claim."""

import argparse
import json
import time
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from random import Random

from sklearn.metrics import roc_auc_score  # type: ignore[import-untyped]
from training.verifier import public, scenarios
from training.verifier.example import Example, Label, Labelled

from dubito.workers.verifier.encoding import ContextIndex
from dubito.workers.verifier.model import VerifierModel


def _answers(data: Path, name: str, split: str, most: int) -> Iterator[tuple[bool, Example]]:
    """Whether each answer is wrong. A claim's label is sure only where its set marks spans."""
    if name == "scenarios":
        source = scenarios.source("validation")
        examples = (source(n, Random(n)) for n in range(most // 8))
        yield from (
            (c.label is not Label.SUPPORTED, Example(e.passages, [c])) for e in examples for c in e.claims
        )
        return
    rows = public.rows(data, name, split)
    for row in sorted(Random(0).sample(rows, min(most, len(rows))), key=lambda row: row["id"]):
        question, passages = public.request(row)
        claims = []
        for span, claim in public.answer_claims(row["answer"]):
            marked = any(s["start"] < span.end and s["end"] > span.start for s in row.get("unsupported", []))
            wrong = marked if "unsupported" in row else not row["correct"]
            claims.append(Labelled(claim, Label.UNSUPPORTED if wrong else Label.SUPPORTED, (), question))
        yield not row["correct"], Example(passages, claims)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", choices=["validation", "report"], default="validation")
    parser.add_argument("--rows", type=int, default=200, help="at most, of each set")
    parser.add_argument("--claims", type=argparse.FileType("w"), help="write each claim's verdict here")
    options = parser.parse_args()
    verifier = VerifierModel(options.model)
    for name in options.sets:
        answers: list[tuple[bool, float]] = []
        claims: list[tuple[bool, float]] = []
        found = list(_answers(options.data, name, options.split, options.rows))
        started = time.process_time()
        for passages, group in groupby(found, lambda answer: answer[1].passages):
            context = ContextIndex(passages, verifier.tokenizer)
            for wrong, example in group:
                verdicts = verifier.run([context.encode(c.question, c.claim) for c in example.claims])
                answers.append((wrong, max((1 - verdict.supported for verdict in verdicts), default=0)))
                for claim, verdict in zip(example.claims, verdicts, strict=True):
                    claims.append((claim.label is not Label.SUPPORTED, 1 - verdict.supported))
                    text, quote = claim.claim.text, verdict.quote and verdict.quote.text
                    if options.claims:
                        line = [name, *claims[-1], text, verdict.doubtful.of(text), quote]
                        print(json.dumps(line), file=options.claims)
        spent = 1000 * (time.process_time() - started) / len(claims)
        by_answer, by_claim = (roc_auc_score(*zip(*scored, strict=True)) for scored in (answers, claims))
        print(
            f"{name}: {len(answers)} answers ({sum(wrong for wrong, _ in answers)} wrong) {by_answer:.3f},"
            f" {len(claims)} claims {by_claim:.3f}, {spent:.0f} ms a claim",
            flush=True,
        )


if __name__ == "__main__":
    main()
