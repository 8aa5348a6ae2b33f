"""Ask witnesses the questions of a file, and record their answers as they come."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from dubito.core.errors import SetupError, Unavailable
from dubito.core.generation import Generation
from dubito.offline.client import ChatClient, TransientError, run_concurrently
from dubito.offline.journal import Journal
from dubito.offline.recording import draw_samples
from dubito.offline.records import Record, digest
from dubito.offline.terminal import progress
from dubito.policy.plan import Plan
from dubito.policy.policy import Policy
from dubito.upstream.budget import Budget
from dubito.upstream.witnesses import Witnesses

NO_WITNESS = "none"


class _Heard(Struct, frozen=True):
    """What one witness answered to one question."""

    key: str
    answers: tuple[Generation, ...]


def chosen_witnesses(
    named: Sequence[str] | None, policy: Policy, records: Iterable[Record]
) -> tuple[str, ...]:
    """Return the witnesses of a command: those of `--witness`, or else the policy's, or else the file's."""
    if named:
        return tuple(name for name in dict.fromkeys(named) if name != NO_WITNESS)
    return policy.witnesses or (() if policy.scorer == 1 else recorded_witnesses(records))


def recorded_witnesses(records: Iterable[Record]) -> tuple[str, ...]:
    """Return the witnesses whose answers the rows hold."""
    return tuple(sorted({name for record in records for name in record.witnesses}))


def unheard(records: Sequence[Record], plan: Plan) -> list[str]:
    """Return the plan's witnesses that the file has no answer of. One that it has is taken as recorded."""
    models = {record.model for record in records}
    return [name for name in plan.witnesses if name not in recorded_witnesses(records) and {name} != models]


async def record_witnesses(
    records: Sequence[Record], client: ChatClient, model: str, plan: Plan, folder: Path
) -> tuple[list[Record], list[str]]:
    """Return the records with the answers of the plan's witnesses, and notes for the user.

    `model` answers the rows that name none. A key goes only to its upstream, as in the proxy.
    """
    names, count = unheard(records, plan), plan.most_witness_samples
    failures = Counter[str]()

    def key(record: Record, name: str) -> str:
        return digest(name, record.body, plan.sample_temperature, count)

    async def ask(asked: tuple[Record, str]) -> None:
        record, name = asked
        request = replace(record, model=record.model or model).request
        sampler = Witnesses(client.caller, request, Budget(plan.max_extra_tokens)).samplers(plan)[name]
        try:
            await draw_samples(sampler, count)
        except TransientError as error:
            raise SetupError(f"{error} What has come is kept: run the same command to go on") from None
        except Unavailable as error:
            failures[f"the witness {name}: {error.skipped.message}"] += 1
        else:
            journal.add(_Heard(key(record, name), tuple(sampler.samples)))

    def with_answers(record: Record) -> Record:
        heard = {name: found.answers for name in names if (found := journal.get(key(record, name)))}
        return replace(record, witnesses=record.witnesses | heard)

    with Journal(folder / "witnesses.jsonl", _Heard) as journal:
        wanted = {key(one, name): (one, name) for one in records for name in names if name != one.model}
        lacking = [asked for known, asked in wanted.items() if journal.get(known) is None]
        with progress("Asking witnesses", len(lacking)) as advance:
            await run_concurrently(ask, lacking, advance)
        answered = list(map(with_answers, records))
    for name in names:
        if not any(record.witnesses.get(name) for record in answered):
            why = next((why for why in failures if why.startswith(f"the witness {name}:")), "")
            hint = why.partition(": ")[2] or "check that an upstream serves it"
            raise SetupError(f"The witness {name} gave no answer: {hint}")
    return answered, [
        f"{n:,} answers are missing, as {why}. Run again to ask." for why, n in failures.items()
    ]
