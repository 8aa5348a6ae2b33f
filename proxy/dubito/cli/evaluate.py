"""`dubito eval`. The evaluation package is imported only when it runs, to keep numpy out of the proxy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dubito.app.settings import Settings
from dubito.app.wiring import Dubito
from dubito.cli.common import (
    ConfigFlag,
    JudgeFlag,
    ModelFlag,
    PolicyFlag,
    UpstreamFlag,
    command_settings,
    run,
)
from dubito.cli.offline import Parts, failing_plainly, one_line
from dubito.core.errors import SetupError
from dubito.policy.options import PROFILES, Options, suggest
from dubito.policy.plan import Plan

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
    context: Annotated[bool, Option("--context", help="Check answers against their own messages.")] = False,
    grader: Annotated[
        str | None, Option(metavar="MODEL", help="Grade against gold with this model, or by: match.")
    ] = None,
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Only the first N rows.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="For results and recordings: ./NAME-eval unless set.")
    ] = None,
    upstream: UpstreamFlag = None,
    model: ModelFlag = None,
    judge: JudgeFlag = None,
    config: ConfigFlag = None,
    policy: PolicyFlag = None,
) -> None:
    """Measure how well each profile and signal detects wrong answers.

    Questions are sent to the upstream and recorded. Run the same command again to resume.
    """
    from dubito.offline.evaluation import pipeline
    from dubito.offline.evaluation.journal import sole_use_of
    from dubito.offline.reading.records import read_records
    from dubito.offline.report import page, saving, terminal

    settings = command_settings({"upstream": upstream, "judge": judge}, config, policy, model)
    folder = out or Path(f"{file.stem}-eval")
    with failing_plainly(folder):
        plans = _plans(settings, profile or _MEASURED, signal or (), context)
        records = read_records(file, limit)
        if file.resolve() == (folder / saving.JSON_NAME).resolve():
            raise SetupError(f"The results would replace {file}. Give another --out")
        with sole_use_of(folder):
            job = pipeline.Job(file, folder, plans, model, grader)
            results = run(pipeline.evaluate(job, records, Parts(settings)))
            saving.save(results, page.page(results), folder)
    saved = f"Saved {folder / saving.PAGE_NAME} and {folder / saving.JSON_NAME}"
    print("\n".join(map(one_line, (*terminal.lines(results), saved))))


def _plans(settings: Settings, profiles: Sequence[str], signals: Sequence[str], context: bool) -> list[Plan]:
    dubito = Dubito(settings)
    known = tuple(dubito.engine.registry.estimators)
    for flag, names, choices in (("--profile", profiles, _MEASURED), ("--signal", signals, (*known, "all"))):
        for name in names:
            if name not in choices:
                raise SetupError(f"{flag} cannot be '{name}'. {suggest(name, choices)}")
    extra = known if "all" in signals else tuple(signals)
    return [
        dubito.planner.plan(Options(profile=profile, signals=extra, context=context or None))
        for profile in _MEASURED
        if profile in profiles
    ]
