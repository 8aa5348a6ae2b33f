"""`dubito eval`. The evaluation package is imported only when it runs, to keep numpy out of the proxy."""

import contextlib
import logging
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from dubito.app import Dubito
from dubito.cli.client import key_headers, printable
from dubito.cli.common import ConfigFlag, JudgeFlag, ModelFlag, UpstreamFlag, run
from dubito.config.loading import load_settings
from dubito.config.settings import Settings
from dubito.core.errors import SetupError
from dubito.policy.options import PROFILES, Options, suggest
from dubito.policy.plan import Plan
from dubito.upstream.caller import Caller

if TYPE_CHECKING:
    from dubito.evaluation.asking import Asker
    from dubito.evaluation.outcomes import Scorer

_MEASURED = tuple(profile for profile in PROFILES if profile != "off")
_INTERRUPTED = 130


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
) -> None:
    """Measure how well each profile and signal detects wrong answers.

    Questions are sent to the upstream and recorded. Run the same command again to resume.
    """
    from dubito.evaluation import pipeline
    from dubito.evaluation.journal import sole_use_of
    from dubito.evaluation.reading.records import read_records
    from dubito.evaluation.report import saving, terminal

    settings = load_settings({"upstream": upstream, "judge": judge}, config)
    folder = out or Path(f"{file.stem}-eval")
    try:
        plans = _plans(settings, profile or _MEASURED, signal or (), context)
        records = read_records(file, limit)
        if file.resolve() == (folder / saving.JSON_NAME).resolve():
            raise SetupError(f"The results would replace {file}. Give another --out")
        with sole_use_of(folder), _each_log_line_once():
            job = pipeline.Job(file, folder, plans, model, grader)
            results = run(pipeline.evaluate(job, records, _Parts(settings)))
            saving.save(results, folder)
    except SetupError as error:  # It may quote the file or the upstream.
        raise SetupError(_one_line(str(error))) from None
    except OSError as error:
        raise SetupError(
            f"{error.filename or folder} cannot be written: {error.strerror}. Try --out"
        ) from None
    except KeyboardInterrupt:
        print("dubito: Interrupted. Run the same command to go on from here", file=sys.stderr)
        raise Exit(_INTERRUPTED) from None
    saved = f"Saved {folder / saving.PAGE_NAME} and {folder / saving.JSON_NAME}"
    print("\n".join(map(_one_line, (*terminal.lines(results), saved))))


@contextlib.contextmanager
def _each_log_line_once() -> Iterator[None]:
    """A plugin that fails does so on row after row, and the notes give the count."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        count = len(seen)
        seen.add(record.getMessage())
        return len(seen) > count

    with contextlib.ExitStack() as stack:
        for handler in logging.root.handlers:
            handler.addFilter(is_new)
            stack.callback(handler.removeFilter, is_new)
        yield


def _one_line(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).replace("\n", " ").encode(encoding, "replace").decode(encoding)


def _plans(settings: Settings, profiles: Sequence[str], signals: Sequence[str], context: bool) -> list[Plan]:
    dubito = Dubito(settings.model_copy(update={"store": ":memory:"}))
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


class _Parts:
    def __init__(self, settings: Settings) -> None:
        self.notes: list[str] = []
        self.scoring_settings = settings.model_dump_json(exclude={"upstreams"})
        self._settings = settings.model_copy(update={"store": ":memory:"})

    @contextlib.asynccontextmanager
    async def asker(self, purpose: str) -> AsyncIterator["Asker"]:
        from dubito.evaluation.asking import Asker

        if not self._settings.upstreams:
            raise SetupError(f"{purpose}, so an upstream is needed. Give --upstream URL or a --config file")
        async with Dubito(self._settings.model_copy(update={"judge": "lexical"})) as dubito:
            await dubito.load()
            yield Asker(Caller(dubito.upstreams, key_headers()))

    @contextlib.asynccontextmanager
    async def scorer(self, needs_judge: bool) -> AsyncIterator["Scorer"]:
        from dubito.evaluation.outcomes import Scorer

        judge = self._settings.judge if needs_judge else "lexical"
        settings = self._settings.model_copy(update={"judge": judge})
        if judge != "llm":  # The others call no upstream, so an embedded model need not load.
            settings = settings.model_copy(update={"upstreams": {}})
        elif not settings.upstreams:
            raise SetupError("The llm judge needs an upstream. Give --upstream URL or a --config file")
        async with Dubito(settings) as dubito:
            wanted = dubito.engine.judges.model
            await dubito.load()
            if wanted and dubito.engine.judges.model is None:
                self.notes = [f"The {wanted.name} judge did not start, so the judge fell back to lexical."]
            yield Scorer(dubito.engine, Caller(dubito.upstreams, key_headers()), settings.judge_model)
