"""`dubito fit textual-bayes`."""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dubito.calibration.file import encode
from dubito.cli.common import ConfigFlag, ModelFlag, UpstreamFlag, command_settings, run
from dubito.cli.offline import Parts, failing_plainly, one_line
from dubito.core.errors import SetupError
from dubito.policy.policy import FILES

STEPS = 60


def textual_bayes(
    file: Annotated[Path, Argument(help="Questions with gold answers, or texts with labels.")],
    prompt: Annotated[str, Option(metavar="TEXT", help="The system prompt to start from.")],
    out: Annotated[Path, Option(metavar="FILE", help="The file to write.")] = Path("prompts.json"),
    prior: Annotated[str, Option(metavar="TEXT", help="What a good prompt is like, in words.")] = "",
    steps: Annotated[int, Option(metavar="N", min=1, help="Of the chain, with one proposal each.")] = STEPS,
    beta: Annotated[float, Option(metavar="X", min=0, help="The examples' weight against the prior.")] = 1.0,
    seed: Annotated[int, Option(metavar="N", min=0, help="Of the chain.")] = 0,
    upstream: UpstreamFlag = None,
    model: ModelFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Draw system prompts from their posterior, given examples with right answers.

    The upstream is vLLM, SGLang, TGI or an embedded model. Name the file in a policy's prompts.
    """
    from dubito.offline.evaluation.journal import sole_use_of
    from dubito.offline.fit.textual_bayes.examples import read_solved
    from dubito.offline.fit.textual_bayes.pipeline import Job, fit_textual_bayes
    from dubito.offline.fit.textual_bayes.wording import flaw_in
    from dubito.offline.report.saving import replace_file

    unfitted = dict.fromkeys(FILES)  # They may not exist yet.
    settings = command_settings({"upstream": upstream}, config, None, model, **unfitted)
    with failing_plainly(out):
        if flaw := flaw_in(prompt):
            raise SetupError(f"--prompt {flaw}. Give the system prompt as plain text")
        if prior.strip() and (flaw := flaw_in(prior)):
            raise SetupError(f"--prior {flaw}. Give it as plain text")
        if not math.isfinite(beta):
            raise SetupError("--beta must be a finite number, such as 1")
        if out.is_dir() or out.resolve() == file.resolve():
            raise SetupError(f"{out} is a folder or the input. Give another --out")
        job = Job(
            examples=read_solved(file),
            start=prompt.strip(),
            description=prior.strip(),
            model=model,
            steps=steps,
            beta=beta,
            seed=seed,
            folder=out.parent / f"{out.stem}-fit",
        )
        with sole_use_of(job.folder):
            fit = run(fit_textual_bayes(job, Parts(settings)))
            replace_file(out, encode(fit.fitted))
    print("\n".join(map(one_line, (*fit.lines, f"Saved {out}"))))
