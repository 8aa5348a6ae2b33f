"""Recorded answers for the detection benchmarks, and a judge that remembers its verdicts on disk."""

import asyncio
import contextlib
import hashlib
import json
import lzma
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from dubito.core.generation import Generation, Prompt, Turn
from dubito.core.judging import Reading, Relation
from dubito.core.sources import GivenSamples
from dubito.judge.lexical import LexicalJudge
from dubito.judge.nli import DEFAULT_MODEL, NliJudge
from dubito.judge.verifier import WEIGHTS as VERIFIER_WEIGHTS
from dubito.judge.verifier import LocalVerifier
from dubito.policy.options import Options
from dubito.policy.planner import Planner
from dubito.policy.policy import Policy
from dubito.scoring import scorers
from dubito.scoring.engine import Engine, Judges
from dubito.scoring.pipeline import Scoring
from dubito.scoring.registry import Registry
from dubito.scoring.scorers import NEWEST
from dubito.wire.given import read_given

CACHE = Path(__file__).parent / ".cache"
# Only the newest scorer is ever refitted, and only until it is released.
WEIGHTS = Path(scorers.__file__).with_name(str(NEWEST.version))


@dataclass(frozen=True)
class Row:
    fields: dict
    prompt: Prompt
    answer: Generation
    samples: list[Generation]
    witnesses: dict[str, list[Generation]] = field(default_factory=dict)

    @property
    def is_wrong(self):
        return not self.fields["correct"]


def is_held_out(fields):
    """Files share questions, so the split is by question. Nothing is fitted or tuned on the odd ones."""
    return int(fields["id"], 16) % 2 == 1


def read_lines(data_dir, name):
    (path,) = Path(data_dir).glob(f"*/{name}.jsonl*")
    with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as lines:
        return list(lines)


def read_rows(data_dir, name, held_out, limit=None):
    lines = read_lines(data_dir, name)
    parsed = sorted(((json.loads(line), line) for line in lines), key=lambda pair: pair[0]["id"])
    return [_row(fields, line) for fields, line in parsed if is_held_out(fields) == held_out][:limit]


def _row(fields, line):
    given = read_given(line)
    turns = tuple(Turn(message["role"], message["content"]) for message in fields["messages"])
    return Row(fields, Prompt(given.model, turns), given.answer, given.samples or [])


def write_weights(name, models):
    """Write models into the newest scorer's folder, rounded and one to a line."""
    rounded = (
        msgspec.structs.replace(
            m, bias=round(m.bias, 3), weights={n: round(w, 3) for n, w in m.weights.items()}
        )
        for m in models
    )
    lines = ",\n".join(f"  {msgspec.json.format(msgspec.json.encode(m), indent=0).decode()}" for m in rounded)
    (WEIGHTS / f"{name}.json").write_text(text := f'{{"version": 1, "models": [\n{lines}\n]}}\n')
    print(text)


class RememberingJudge:
    """For accuracy only: timings must use the real judge. Delete the cache when its input changes."""

    name = "nli"

    def __init__(self, judge, model):
        CACHE.mkdir(exist_ok=True)
        self._judge, self._starting = judge, asyncio.Lock()
        self._db = sqlite3.connect(CACHE / f"{Path(model).name}.db", timeout=60, isolation_level=None)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS pairs (key BLOB PRIMARY KEY, entailment REAL, contradiction REAL)"
        )

    async def compare(self, pairs):
        if new := [pair for pair in dict.fromkeys(pairs) if self._recall(pair) is None]:
            await self._start()
            judged = zip(new, await self._judge.compare(new), strict=True)
            rows = [(_key(pair), relation.entailment, relation.contradiction) for pair, relation in judged]
            self._db.executemany("INSERT OR REPLACE INTO pairs VALUES (?, ?, ?)", rows)
        return [Relation(*self._recall(pair)) for pair in pairs]

    async def embed(self, texts):
        await self._start()
        return await self._judge.embed(texts)

    async def _start(self):
        async with self._starting:  # Providers run side by side.
            if not self._judge.is_up:
                await self._judge.start()

    def _recall(self, pair):
        return self._db.execute(
            "SELECT entailment, contradiction FROM pairs WHERE key = ?", [_key(pair)]
        ).fetchone()


class RememberingReader:
    """The same for the verifier, by its weights. Delete the cache when what it is shown changes."""

    def __init__(self, reader, weights):
        CACHE.mkdir(exist_ok=True)
        name = hashlib.sha256((weights / "model.onnx").read_bytes()).hexdigest()[:12]
        self._reader = reader
        self._db = sqlite3.connect(CACHE / f"verifier-{name}.db", timeout=60, isolation_level=None)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS readings (key BLOB PRIMARY KEY, reading BLOB)"
        )

    async def read(self, question, passages, answer, spans, statements=None):
        shared = hashlib.blake2b(json.dumps([question, passages, answer]).encode(), digest_size=16).digest()
        keys = {span: shared + msgspec.json.encode([span, (statements or {}).get(span)]) for span in spans}
        if new := [span for span in spans if self._recall(keys[span]) is None]:
            read = zip(new, await self._reader.read(question, passages, answer, new, statements), strict=True)
            rows = [(keys[span], msgspec.json.encode(reading)) for span, reading in read]
            self._db.executemany("INSERT OR REPLACE INTO readings VALUES (?, ?)", rows)
        return [msgspec.json.decode(self._recall(keys[span])[0], type=Reading) for span in spans]

    def _recall(self, key):
        return self._db.execute("SELECT reading FROM readings WHERE key = ?", [key]).fetchone()


def _key(pair):
    return hashlib.blake2b(
        json.dumps([pair.question, pair.premise, pair.hypothesis]).encode(), digest_size=16
    ).digest()


@contextlib.asynccontextmanager
async def engine_with(judge, model=DEFAULT_MODEL, remembers=True, scorer=NEWEST, weights=VERIFIER_WEIGHTS):
    """The proxy's engine, with the `lexical`, the `verifier` or the `nli` judge."""
    verifier = LocalVerifier(weights) if judge == "verifier" else None
    nli = NliJudge(model) if judge == "nli" else None
    try:
        if nli and not remembers:
            await nli.start()
        judges = Judges(LexicalJudge(), RememberingJudge(nli, model) if nli and remembers else nli)
        judges.reader = RememberingReader(verifier, weights) if verifier and remembers else verifier
        yield Engine(scorer, Registry.installed(scorer), judges)
    finally:
        for child in filter(None, (nli, verifier)):
            await child.close()


async def score(engine, row, policy=None, **options):
    """The report that the proxy would give, had the upstream said what was recorded."""
    return (await assess(engine, row, policy, **options)).report


async def assess(engine, row, policy=None, witness_samples=0, **options):
    """The same with its evidence. The row's witnesses are the policy's."""
    planner = Planner(Policy(deadline_ms=3_600_000, **policy or {}), 20, engine.registry.estimators)
    plan = planner.plan(Options(**options)).with_witnesses(row.witnesses, witness_samples)
    witnesses = {name: GivenSamples(said) for name, said in row.witnesses.items()}
    with Scoring(engine, row.prompt, plan, GivenSamples(row.samples), witnesses=witnesses) as scoring:
        return await scoring.score([row.answer])


def witnessed(rows, *others):
    """The rows that each of `others` has too, with its samples, or else its answer, as a witness's."""
    by_request = [
        {(row.fields["id"], row.prompt.digest, row.prompt.schemas): row for row in each} for each in others
    ]
    found = (
        (row, [each.get((row.fields["id"], row.prompt.digest, row.prompt.schemas)) for each in by_request])
        for row in rows
    )
    return [
        replace(row, witnesses={one.fields["model"]: one.samples or [one.answer] for one in theirs})
        for row, theirs in found
        if all(theirs)
    ]


def by_model(rows):
    models = defaultdict(list)
    for row in rows:
        models[row.fields["model"]].append(row)
    return models
