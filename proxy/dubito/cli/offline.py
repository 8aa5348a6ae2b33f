"""What the commands that work through files share: their resources, their output and how they fail."""

import contextlib
import logging
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

from dubito.app.settings import Settings
from dubito.app.wiring import Dubito
from dubito.cli.common import key_headers, printable
from dubito.core.errors import SetupError
from dubito.policy.plan import LABEL_SIGNALS
from dubito.scoring.registry import Registry
from dubito.scoring.scorers import NEWEST
from dubito.upstream.prices import Prices
from dubito.upstream.target import Caller

if TYPE_CHECKING:
    from dubito.offline.client import ChatClient
    from dubito.offline.outcomes import RecordScorer

INTERRUPTED = 130


@contextlib.contextmanager
def one_line_errors(folder: Path) -> Iterator[None]:
    """Turn each failure inside into one line. `folder` is where the command writes."""
    try:
        with _each_log_line_once():
            yield
    except SetupError as error:  # It may quote the file or the upstream.
        raise SetupError(one_line(str(error))) from None
    except OSError as error:
        raise SetupError(
            f"{error.filename or folder} cannot be written: {error.strerror}. Try --out"
        ) from None
    except KeyboardInterrupt:
        print("dubito: Interrupted. Run the same command to go on from here", file=sys.stderr)
        raise Exit(INTERRUPTED) from None


@contextlib.contextmanager
def _each_log_line_once() -> Iterator[None]:
    """A plugin that fails does so on row after row, and the notes give the count."""
    first: dict[str, logging.LogRecord] = {}

    def is_new(record: logging.LogRecord) -> bool:
        return first.setdefault(record.getMessage(), record) is record

    with contextlib.ExitStack() as stack:
        for handler in logging.root.handlers:
            handler.addFilter(is_new)
            stack.callback(handler.removeFilter, is_new)
        yield


def one_line(text: str) -> str:
    """Return `text` as one line that is safe to print."""
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).replace("\n", " ").encode(encoding, "replace").decode(encoding)


def print_lines(*lines: str) -> None:
    """Print each text on a line of its own."""
    print("\n".join(map(one_line, lines)))


class ProxyResources:
    """The `Resources` of a command, each from a proxy that is wired for the purpose and never listens."""

    def __init__(self, settings: Settings) -> None:
        settings = settings.for_one_command()
        self.notes: list[str] = []
        self.scoring_settings = settings.model_dump_json(exclude={"upstreams"})
        self._settings = settings

    @contextlib.asynccontextmanager
    async def client(self, purpose: str) -> AsyncIterator["ChatClient"]:
        from dubito.offline.client import ChatClient

        if not self._settings.upstreams:
            raise SetupError(f"{purpose}, so an upstream is needed. Give --upstream URL or a --config file")
        async with Dubito(self._settings.model_copy(update={"judge": "lexical"})) as dubito:
            await dubito.load()
            yield ChatClient(Caller(dubito.upstreams, key_headers()))

    @contextlib.asynccontextmanager
    async def scorer(self, needs_judge: bool, signals: Sequence[str] = ()) -> AsyncIterator["RecordScorer"]:
        """A file's answers may be any model's, so white-box signals run only if one of them is named."""
        from dubito.offline.outcomes import RecordScorer

        judge = self._settings.judge if needs_judge else "lexical"
        settings = self._settings.model_copy(update={"judge": judge})
        probes = not Registry.installed(NEWEST).probing.isdisjoint(set(signals) - set(LABEL_SIGNALS))
        rereads = needs_judge and settings.policy.second_opinion
        consults = "The llm judge" if judge == "llm" else rereads and "second_opinion"
        if consults and not settings.upstreams:
            raise SetupError(f"{consults} needs an upstream. Give --upstream URL or a --config file")
        if not consults and not probes:  # An embedded model need not load.
            settings = settings.model_copy(update={"upstreams": {}})
        async with Dubito(settings) as dubito:
            wanted = dubito.engine.judges.model
            await dubito.load()
            if wanted and dubito.engine.judges.model is None:
                self.notes = [f"The {wanted.name} judge did not start, so the judge fell back to lexical."]
            caller = Caller(dubito.upstreams, key_headers())
            probes = probes and bool(dubito.upstreams)
            yield RecordScorer(dubito.engine, caller, settings.judge_model, probes, Prices(settings.prices))
