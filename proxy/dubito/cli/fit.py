"""`dubito fit`. Imports are late, to keep numpy out of the proxy, and as the base install has no torch."""

import math
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from dubito.app.settings import Settings
from dubito.app.wiring import Dubito
from dubito.calibration.fitted import encode
from dubito.cli import flags
from dubito.cli.common import command_settings, run
from dubito.cli.offline import INTERRUPTED, ProxyResources, one_line, one_line_errors, print_lines
from dubito.core.errors import SetupError
from dubito.policy.options import Options
from dubito.policy.policy import FILES
from dubito.workers.process import require

STEPS, DRAWS, LAYERS = 1000, 10, 6
CHAIN_STEPS = 60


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
    from dubito.offline.fit.c_lora import CLoraJob, fit

    folder = out or Path(f"{file.stem}-c-lora")
    job = CLoraJob(file, model.removeprefix("local:"), folder, instruction, steps, draws, layers, seed)
    with one_line_errors(folder):
        try:
            for line in fit(job):
                print(one_line(line), flush=True)
        except KeyboardInterrupt:  # The usual message promises that a second run resumes.
            print("dubito: Interrupted", file=sys.stderr)
            raise Exit(INTERRUPTED) from None


def feature_gaps(
    file: Annotated[Path, Argument(help="Questions with context and gold answers, or labelled answers.")],
    out: Annotated[Path, Option(metavar="FILE", help="The file to write.")] = Path("feature-gaps.json"),
    grader: flags.Grader = None,
    limit: flags.Limit = None,
    upstream: flags.Upstream = None,
    model: flags.Model = None,
    config: flags.Config = None,
) -> None:
    """Find the directions in a model's hidden states that show a wrong answer over a context.

    The upstream is an embedded model, or a server with `weights`. Name the file in a policy's feature_gaps.
    """
    from dubito.offline.fit.feature_gaps import fit_feature_gaps
    from dubito.offline.journal import locked_folder, replace_file
    from dubito.offline.labelling import FileJob
    from dubito.offline.reader import read_records

    settings = _settings(file, out, upstream, model, config)
    folder = out.parent / f"{file.stem}-eval"
    with one_line_errors(out):
        records = read_records(file, limit)
        with locked_folder(folder):
            job = FileJob(
                file, folder, [Dubito(settings).planner.plan(Options(profile="fast"))], model, grader
            )
            fitted, lines = run(fit_feature_gaps(job, records, ProxyResources(settings)))
        replace_file(out, encode(fitted))
    print_lines(*lines, f"Saved {out}")


def textual_bayes(
    file: Annotated[Path, Argument(help="Questions with gold answers, or texts with labels.")],
    prompt: Annotated[str, Option(metavar="TEXT", help="The system prompt to start from.")],
    out: Annotated[Path, Option(metavar="FILE", help="The file to write.")] = Path("prompts.json"),
    prior: Annotated[str, Option(metavar="TEXT", help="What a good prompt is like, in words.")] = "",
    steps: Annotated[
        int, Option(metavar="N", min=1, help="Of the chain, with one proposal each.")
    ] = CHAIN_STEPS,
    beta: Annotated[float, Option(metavar="X", min=0, help="The examples' weight against the prior.")] = 1.0,
    seed: Annotated[int, Option(metavar="N", min=0, help="Of the chain.")] = 0,
    upstream: flags.Upstream = None,
    model: flags.Model = None,
    config: flags.Config = None,
) -> None:
    """Draw system prompts from their posterior, given examples with right answers.

    The upstream is vLLM, SGLang, TGI or an embedded model. Name the file in a policy's prompts.
    """
    from dubito.offline.fit.textual_bayes.prompts import ChainJob, fit_textual_bayes, flaw_in, read_solved
    from dubito.offline.journal import locked_folder, replace_file

    settings = _settings(file, out, upstream, model, config)
    with one_line_errors(out):
        if flaw := flaw_in(prompt):
            raise SetupError(f"--prompt {flaw}. Give the system prompt as plain text")
        if prior.strip() and (flaw := flaw_in(prior)):
            raise SetupError(f"--prior {flaw}. Give it as plain text")
        if not math.isfinite(beta):
            raise SetupError("--beta must be a finite number, such as 1")
        folder = out.parent / f"{out.stem}-fit"
        job = ChainJob(read_solved(file), prompt.strip(), prior.strip(), model, steps, beta, seed, folder)
        with locked_folder(folder):
            fitted, lines = run(fit_textual_bayes(job, ProxyResources(settings)))
            replace_file(out, encode(fitted))
    print_lines(*lines, f"Saved {out}")


def _settings(
    file: Path, out: Path, upstream: str | None, model: str | None, config: Path | None
) -> Settings:
    """Without the policy's fitted files, which may not exist yet."""
    if out.is_dir() or out.resolve() == file.resolve():
        raise SetupError(one_line(f"{out} is a folder or the input. Give another --out"))
    return command_settings({"upstream": upstream}, config, None, model, **dict.fromkeys(FILES))


fit = Typer(help="Fit a method that learns from labelled examples.", no_args_is_help=True)
fit.command("c-lora")(c_lora)
fit.command("feature-gaps")(feature_gaps)
fit.command("textual-bayes")(textual_bayes)
