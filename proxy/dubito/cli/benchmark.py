"""`dubito benchmark`. Its package is imported only when it runs, to keep numpy out of the proxy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Argument, Option

from dubito.app.loading import load_settings
from dubito.calibration.conformal import fewest_scores
from dubito.cli.common import ConfigFlag, JudgeFlag, UpstreamFlag, run
from dubito.cli.offline import Parts, failing_plainly, one_line
from dubito.core.errors import SetupError
from dubito.policy.options import Options
from dubito.policy.planner import Planner
from dubito.policy.policy import Policy


def benchmark(
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE...", help="One task each: JSONL, JSON or CSV, or stored probabilities in .npz."
        ),
    ],
    model: Annotated[
        list[str] | None, Option(metavar="NAME", envvar="DUBITO_MODEL", help="A model to rank. Repeatable.")
    ] = None,
    coverage: Annotated[
        float, Option(metavar="SHARE", help="How often a set must hold the right answer.")
    ] = 0.9,
    samples: Annotated[
        int, Option(metavar="N", min=2, help="For each free-form question, and where logprobs are missing.")
    ] = 20,
    limit: Annotated[
        int | None, Option(metavar="N", min=1, help="Only each file's first N questions.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="For results and replies: ./NAME-benchmark unless set.")
    ] = None,
    upstream: UpstreamFlag = None,
    judge: JudgeFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Rank models by accuracy, conformal set size and coverage.

    Questions are sent to the upstream and recorded. Run the same command again to resume.
    """
    from dubito.offline.benchmark import page, pipeline, wording
    from dubito.offline.benchmark.choosing import NO_BUDGET
    from dubito.offline.benchmark.inputs import read_task
    from dubito.offline.evaluation.journal import sole_use_of
    from dubito.offline.report import saving

    settings = load_settings({"upstream": upstream, "judge": judge}, config)
    folder = out or Path(f"{files[0].stem}-benchmark")
    models = list(dict.fromkeys(model or ()))
    with failing_plainly(folder):
        fewest = _fewest_questions(coverage)
        tasks = {name: read_task(file, models, limit, fewest) for name, file in _named(files).items()}
        if (folder / saving.JSON_NAME).resolve() in map(Path.resolve, files):
            raise SetupError(f"The results would replace {folder / saving.JSON_NAME}. Give another --out")
        # No policy applies: figures can be compared only if all models are sampled alike.
        plan = Planner(Policy(), samples, ()).plan(Options(profile="thorough", samples=samples))
        job = pipeline.Job(folder, models, coverage, replace(plan, max_extra_tokens=NO_BUDGET))
        with sole_use_of(folder):
            results = run(pipeline.benchmark(job, tasks, Parts(settings)))
            saving.save(results, page.page(results), folder)
    saved = f"Saved {folder / saving.PAGE_NAME} and {folder / saving.JSON_NAME}"
    print("\n".join(map(one_line, (*wording.lines(results), saved))))


def _fewest_questions(coverage: float) -> int:
    try:
        return fewest_scores(1 - coverage)
    except ValueError:
        raise SetupError(f"--coverage is {coverage:g}. Give a share between 0 and 1, such as 0.9") from None


def _named(files: Sequence[Path]) -> dict[str, Path]:
    """By their stems, unless two have the same."""
    by_stem = {file.stem: file for file in files}
    return by_stem if len(by_stem) == len(set(files)) else {str(file): file for file in files}
