"""What an evaluation found, and the tables and remarks that the terminal and the page make of it."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from dubito.offline.records import LabelSource, label_sources
from dubito.offline.terminal import NO_FIGURE, aligned

FORMAT_VERSION = 1


class Detection(Struct, frozen=True, kw_only=True):
    """How well scores rank wrong items first, the unscored as most doubtful. None if nothing parts them."""

    count: int
    wrong: int
    unscored: int
    auroc: float | None = None
    auroc_interval: tuple[float, float] | None = None
    auc_pr: float | None = None
    prr: float | None = None
    auroc_scored_only: float | None = None


class SignalResult(Struct, frozen=True, kw_only=True):
    """The detection and cost of one signal, or of a profile's score."""

    name: str
    profile: str
    """The run that it was measured in, and whose cost it has: signals share their evidence."""
    answers: Detection
    unscored_reasons: dict[str, int]
    samples_per_answer: float
    seconds_per_answer: float
    cost_per_answer: float | None = None
    """An estimate for the extra calls, in US dollars. None if a price is unknown."""


class ProfileResult(SignalResult, frozen=True, kw_only=True):
    """A profile's figures, for answers and for claims."""

    judges: dict[str, int]
    claims: Detection | None
    accuracy_after_rejection: list[float]
    """Of what is left after rejecting the most doubtful 0%, 2%, ..., 98%. Empty if nothing was scored."""


class WitnessResult(Struct, frozen=True, kw_only=True):
    """A profile's figures with one witness, or with none."""

    model: str | None
    profile: str
    answers: Detection
    gain_interval: tuple[float, float] | None
    """Of its AUROC over that with no witness, on the same answers."""
    wrong_flagged: float
    right_flagged: float
    samples_per_answer: float
    """The model's own and the witness's."""
    cost_per_answer: float | None = None


class AnswerResult(Struct, frozen=True):
    """One answer's label, and its score under each profile."""

    id: str
    correct: bool
    graded_by: LabelSource
    scores: dict[str, float | None]


class Evaluation(Struct, frozen=True, kw_only=True):
    """What `dubito eval` saves. As JSON, its names are a contract with users' programs."""

    format_version: int = FORMAT_VERSION
    file: str
    models: list[str]
    count: int
    wrong: int
    labels: dict[LabelSource, int]
    grader: str | None
    context: bool
    scorer: int
    profiles: list[ProfileResult]
    signals: list[SignalResult]
    notes: list[str]
    answers: list[AnswerResult]
    witnesses: list[WitnessResult] = []
    answer_cost: float | None = None
    """An estimate for one answer itself."""


_DETECTION = ("AUROC", "95% interval", "AUC-PR", "PRR", "Unscored")
_COST = ("Samples", "Time")


class ResultRow(Struct, frozen=True):
    name: str
    detection: Detection
    cells: tuple[str, ...]


class ResultTable(Struct, frozen=True):
    """A table with its cells as text."""

    title: str
    columns: tuple[str, ...]
    lines: list[ResultRow]


def tables(results: Evaluation) -> Iterator[ResultTable]:
    """The tables of profiles, claims and signals."""
    yield ResultTable("Profile", (*_DETECTION, *_COST), [_row(profile) for profile in results.profiles])
    if results.witnesses:
        columns = (*_DETECTION[:3], "Caught", "False alarms", "Samples", "Unscored")
        yield ResultTable("Witness", columns, list(map(_witness_row, results.witnesses)))
    named: list[tuple[str, SignalResult | WitnessResult]] = [(one.name, one) for one in results.profiles]
    named += [(f"only {one.model}" if one.model else "no witness", one) for one in results.witnesses]
    if priced := [
        _money_row(name, one, results.answer_cost) for name, one in named if one.cost_per_answer is not None
    ]:
        yield ResultTable("Money", (*_DETECTION, "Per 1,000", "On the bill"), priced)
    if claims := [_claims_row(p.name, p.claims) for p in results.profiles if p.claims]:
        yield ResultTable("Claims", (*_DETECTION, "Count", "Wrong"), claims)
    if signals := [_row(signal) for signal in results.signals if signal.answers.auroc is not None]:
        yield ResultTable("Signal", (*_DETECTION, *_COST), signals)


def overview(results: Evaluation) -> list[tuple[str, str]]:
    """What was evaluated, as labels and values."""
    count, wrong = results.count, results.wrong
    judges = dict.fromkeys(name for profile in results.profiles for name in profile.judges)
    return [
        ("Answers", f"{count:,}, of which {wrong:,} wrong ({wrong / count:.1%})"),
        ("Labels", label_sources(results.labels, results.grader)),
        ("Scorer", str(results.scorer)),
        ("Judge", (", ".join(judges) or "none was needed") + (", with context" if results.context else "")),
        *([("Model", ", ".join(results.models))] if results.models else []),
    ]


def remarks(results: Evaluation) -> Iterator[str]:
    """The notes, and what went unscored and why."""
    yield from results.notes
    if results.answer_cost is not None:
        yield "Money is estimated at four characters a token, without hidden reasoning or cached prompts."
    yield from (_advice(one, results.witnesses[0]) for one in results.witnesses[1:])
    for profile in results.profiles:
        if reasons := profile.unscored_reasons:
            rest = profile.answers.auroc_scored_only
            most = ", most" if len(reasons) > 1 else ""
            yield (
                f"{profile.name}: {profile.answers.unscored:,} unscored{most} "
                f"because {next(iter(reasons))}."
                + ("" if rest is None else f" AUROC on the rest is {rest:.3f}.")
            )
    absent = defaultdict(list)
    for signal in results.signals:
        if signal.answers.unscored == signal.answers.count:
            absent[next(iter(signal.unscored_reasons))].append(signal.name)
    for why, names in absent.items():
        yield f"Not measured, because {why}: {', '.join(names)}."
    shown = (line.detection for table in tables(results) for line in table.lines)
    if any(found.unscored and found.auroc is not None for found in shown):
        yield "Nothing unscored is dropped: in every figure it ties for the most doubtful."


def _advice(found: WitnessResult, alone: WitnessResult) -> str:
    """Say whether a witness is worth its cost."""
    if found.gain_interval is None or found.answers.auroc is None:
        return f"The witness {found.model} could not be compared with none."
    (low, high), gain = found.gain_interval, found.answers.auroc - (alone.answers.auroc or 0.5)
    verdict = "is worth asking" if low > 0 else "does harm" if high < 0 else "shows no clear gain"
    if low > 0 and found.wrong_flagged - found.right_flagged < alone.wrong_flagged - alone.right_flagged:
        verdict = "ranks better, but raises false alarms, so calibrate with it first"
    return (
        f"The witness {found.model} {verdict}: under {found.profile}, AUROC changes by {gain:+.3f} "
        f"({low:+.3f} to {high:+.3f}) for {found.samples_per_answer - alone.samples_per_answer:+.1f} samples."
    )


def _witness_row(found: WitnessResult) -> ResultRow:
    shares = (f"{found.wrong_flagged:.1%}", f"{found.right_flagged:.1%}", f"{found.samples_per_answer:.1f}")
    *ranking, _, unscored = _cells(found.answers)
    return ResultRow(found.model or "none", found.answers, (*ranking, *shares, unscored))


def _money_row(name: str, found: SignalResult | WitnessResult, answer_cost: float | None) -> ResultRow:
    cost = found.cost_per_answer or 0
    share = f"{cost / answer_cost:+.0%}" if answer_cost else NO_FIGURE
    return ResultRow(name, found.answers, (*_cells(found.answers), dollars(1000 * cost), share))


def dollars(amount: float) -> str:
    """An amount for people."""
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


def duration(seconds: float) -> str:
    """A time for people, in seconds or milliseconds."""
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.01 else f"{seconds * 1000:.1f} ms"


def _row(measured: SignalResult) -> ResultRow:
    cost = (f"{measured.samples_per_answer:.1f}", duration(measured.seconds_per_answer))
    return ResultRow(measured.name, measured.answers, (*_cells(measured.answers), *cost))


def _cells(found: Detection) -> tuple[str, ...]:
    interval = "–".join(map(_figure, found.auroc_interval)) if found.auroc_interval else NO_FIGURE
    share = found.unscored / found.count
    unscored = "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"
    return _figure(found.auroc), interval, _figure(found.auc_pr), _figure(found.prr), unscored


def _claims_row(name: str, found: Detection) -> ResultRow:
    return ResultRow(name, found, (*_cells(found), f"{found.count:,}", f"{found.wrong / found.count:.1%}"))


def _figure(value: float | None) -> str:
    return NO_FIGURE if value is None else f"{value:.3f}"


def lines(results: Evaluation) -> Iterator[str]:
    """The evaluation as plain lines, which read the same in a terminal, a pipe and a log."""
    yield from (f"{label:<9}{value}" for label, value in overview(results))
    rows: list[tuple[str, ...]] = []
    for table in tables(results):
        rows += [(), (table.title, *table.columns), *((line.name, *line.cells) for line in table.lines)]
    yield from aligned(rows)
    yield ""
    yield from (f"- {remark}" for remark in remarks(results))
