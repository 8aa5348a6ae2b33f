"""`dubito fit c-lora`. Its module is imported only when it runs, since the base install has no torch."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from dubito.cli.offline import failing_plainly, one_line
from dubito.workers.process import require

STEPS, DRAWS, LAYERS = 1000, 10, 6
_INTERRUPTED = 130


def c_lora(
    file: Annotated[
        Path, Argument(help="Texts with labels, or multiple-choice questions: CSV, TSV, JSONL or JSON.")
    ],
    model: Annotated[str, Option(metavar="NAME", help="The base model: a Hugging Face name or a folder.")],
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="For the adapter: ./NAME-c-lora unless set.")
    ] = None,
    instruction: Annotated[
        str | None, Option(metavar="TEXT", help="The system message, in fitting and in serving.")
    ] = None,
    steps: Annotated[int, Option(metavar="N", min=1, help="Of training, with four rows each.")] = STEPS,
    layers: Annotated[int, Option(metavar="N", min=1, help="Adapt the model's top N layers.")] = LAYERS,
    draws: Annotated[int, Option(metavar="M", min=2, max=100, help="For each served answer.")] = DRAWS,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="Of training.")] = 0,
) -> None:
    """Train a Bayesian adapter that makes a local model a classifier.

    Serve it with --upstream local:FOLDER.
    """
    require("local", "dubito fit c-lora", "torch", "transformers", "safetensors")
    from dubito.offline.fit.c_lora.pipeline import Job, fit

    job = Job(
        file=file,
        model=model.removeprefix("local:"),
        folder=out or Path(f"{file.stem}-c-lora"),
        instruction=instruction,
        steps=steps,
        layers=layers,
        draws=draws,
        seed=seed,
    )
    with failing_plainly(job.folder):
        try:
            for line in fit(job):
                print(one_line(line), flush=True)
        except KeyboardInterrupt:  # The usual message promises that a second run resumes.
            print("dubito: Interrupted", file=sys.stderr)
            raise Exit(_INTERRUPTED) from None
