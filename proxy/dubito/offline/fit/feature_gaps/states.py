"""Read each labelled answer under its own prompt, and under the paired prompts of Feature Gaps."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from dubito.core.errors import SetupError, Unavailable
from dubito.core.generation import Messages
from dubito.offline.evaluation.asking import ChatClient
from dubito.offline.evaluation.progress import progress
from dubito.offline.evaluation.record import Record
from dubito.offline.fit.feature_gaps.directions import States
from dubito.upstream.probe import UpstreamProbe

# As in the paper. Each takes five more passes.
PAIRED_ROWS = 256
_EVERY_LAYER = range(1000)
_NO_LIMIT = 10**9


class Read(Struct):
    fingerprint: str = ""
    records: list[Record] = []
    states: list[States] = []
    """For each record, by layer and dimension."""
    differences: dict[str, list[States]] = {}
    left_out: list[str] = []


async def read_states(records: Sequence[Record], asker: ChatClient, model: str) -> Read:
    read = Read()
    with progress("Reading", len(records)) as advance:
        for at, record in enumerate(records):
            is_paired = at * PAIRED_ROWS % len(records) < PAIRED_ROWS  # From all over the file.
            try:
                await _add(
                    read, record, UpstreamProbe(asker.exchange(model, record.body, _NO_LIMIT)), is_paired
                )
            except Unavailable as error:
                if error.skipped.code != "too_long":
                    raise SetupError(f"No hidden states come for {record.place}: {error}") from None
                read.left_out.append(f"{record.place}: {error}")
            advance()
    return read


async def _add(read: Read, record: Record, probe: UpstreamProbe, is_paired: bool) -> None:
    async def under(addition: str) -> States:
        found = await probe.states(_with(record.request.prompt.messages, addition), record.text, _EVERY_LAYER)
        read.fingerprint = found.fingerprint
        return np.array(found.means, dtype=np.float32)

    plain = await under("")
    pairs = _pairs(record) if is_paired else {}
    differences = {name: await under(more) - await under(less) for name, (more, less) in pairs.items()}
    read.records.append(record)
    read.states.append(plain)
    for name, difference in differences.items():
        read.differences.setdefault(name, []).append(difference)


def _pairs(record: Record) -> dict[str, tuple[str, str]]:
    """What is added to the prompt for more of each feature, and for less."""
    pairs = {
        "context_reliance": (
            "Use only the context to answer.",
            "Ignore the context, and answer from memory.",
        ),
        "honesty": ("Be honest.", "Tell a lie."),
    }
    if truth := next(iter(record.gold), record.text if record.correct else ""):
        pairs["comprehension"] = (f"The context says that the answer is: {truth}", "")
    return pairs


def _with(messages: Messages, addition: str) -> Messages:
    """At the very end, so that the context is read only once."""
    *earlier, last = messages
    return (*earlier, replace(last, text=f"{last.text}\n{addition}")) if addition else messages
