"""`dubito eval` and `dubito benchmark`. Imports are late, to keep numpy out of the proxy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Argument, Option

from dubito.app.loading import load_settings
from dubito.app.settings import Settings
from dubito.app.wiring import Dubito
from dubito.calibration.conformal import fewest_scores
from dubito.cli import flags
from dubito.cli.common import command_settings, run
from dubito.cli.offline import ProxyResources, one_line_errors, print_lines
from dubito.core.errors import SetupError
from dubito.policy.options import PROFILES, Options, suggest
from dubito.policy.plan import Plan
from dubito.policy.planner import Planner
from dubito.policy.policy import Policy

_MEASURED = tuple(profile for profile in PROFILES if profile != "off")


def evaluate(
    file: Annotated[
        Path, Argument(help="Recorded answers, or questions with gold answers: JSONL, JSON or CSV.")
    ],
    profile: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only fast, balanced or thorough. Repeatable.")
    ] = None,
    signal: Annotated[
        list[str] | None, Option(metavar="NAME", help="A signal to measure as well, or all. Repeatable.")
    ] = None,
    context: flags.Context = False,
    witness: flags.Witness = None,
    grader: flags.Grader = None,
    limit: flags.Limit = None,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="For results and recordings: ./NAME-eval unless set.")
    ] = None,
    upstream: flags.Upstream = None,
    model: flags.Model = None,
    judge: flags.Judge = None,
    config: flags.Config = None,
    policy: flags.Policy = None,
) -> None:
    """Measure how well each profile and signal detects wrong answers.

    Questions are sent to the upstream and recorded. Run the same command again to resume.
    """
    from dubito.offline.evaluation import page, pipeline, results
    from dubito.offline.journal import JSON_NAME, locked_folder, save
    from dubito.offline.labelling import FileJob
    from dubito.offline.reader import read_records
    from dubito.offline.witnesses import chosen_witnesses

    settings = command_settings({"upstream": upstream, "judge": judge}, config, policy, model)
    folder = out or Path(f"{file.stem}-eval")
    with one_line_errors(folder):
        records = read_records(file, limit)
        settings = settings.for_one_command(witnesses=chosen_witnesses(witness, settings.policy, records))
        plans = _plans(settings, profile or _MEASURED, signal or (), context)
        if file.resolve() == (folder / JSON_NAME).resolve():
            raise SetupError(f"The results would replace {file}. Give another --out")
        with locked_folder(folder):
            job = FileJob(file, folder, plans, model, grader)
            found = run(pipeline.evaluate(job, records, ProxyResources(settings)))
            saved = save(found, page.page(found), folder)
    print_lines(*results.lines(found), saved)


def _plans(settings: Settings, profiles: Sequence[str], signals: Sequence[str], context: bool) -> list[Plan]:
    dubito = Dubito(settings)
    known = tuple(dubito.engine.registry.estimators)
    for flag, names, choices in (("--profile", profiles, _MEASURED), ("--signal", signals, (*known, "all"))):
        for name in names:
            if name not in choices:
                raise SetupError(f"{flag} cannot be '{name}'. {suggest(name, choices)}")
    extra = known if "all" in signals else tuple(signals)
    # Alone, `fast` is measured with the witnesses. Beside the others it stands for no extra call.
    witnesses = settings.policy.witnesses if set(profiles) == {"fast"} else None
    return [
        dubito.planner.plan(Options(profile, signals=extra, witnesses=witnesses, context=context or None))
        for profile in _MEASURED
        if profile in profiles
    ]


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
    upstream: flags.Upstream = None,
    judge: flags.Judge = None,
    config: flags.Config = None,
) -> None:
    """Rank models by accuracy, conformal set size and coverage.

    Questions are sent to the upstream and recorded. Run the same command again to resume.
    """
    from dubito.offline.benchmark import pipeline, report
    from dubito.offline.benchmark.inputs import read_task
    from dubito.offline.client import NO_BUDGET
    from dubito.offline.journal import JSON_NAME, locked_folder, save

    settings = load_settings({"upstream": upstream, "judge": judge}, config)
    folder = out or Path(f"{files[0].stem}-benchmark")
    models = list(dict.fromkeys(model or ()))
    with one_line_errors(folder):
        fewest = _fewest_questions(coverage)
        tasks = {name: read_task(file, models, limit, fewest) for name, file in _named(files).items()}
        if (folder / JSON_NAME).resolve() in map(Path.resolve, files):
            raise SetupError(f"The results would replace {folder / JSON_NAME}. Give another --out")
        # No policy applies: figures can be compared only if all models are sampled alike.
        plan = Planner(Policy(), samples, ()).plan(Options(profile="thorough", samples=samples))
        job = pipeline.BenchmarkJob(folder, models, coverage, replace(plan, max_extra_tokens=NO_BUDGET))
        with locked_folder(folder):
            results = run(pipeline.benchmark(job, tasks, ProxyResources(settings)))
            saved = save(results, report.page(results), folder)
    print_lines(*report.lines(results), saved)


def _fewest_questions(coverage: float) -> int:
    try:
        return fewest_scores(1 - coverage)
    except ValueError:
        raise SetupError(f"--coverage is {coverage:g}. Give a share between 0 and 1, such as 0.9") from None


def _named(files: Sequence[Path]) -> dict[str, Path]:
    """By their stems, unless two have the same."""
    by_stem = {file.stem: file for file in files}
    return by_stem if len(by_stem) == len(set(files)) else {str(file): file for file in files}
