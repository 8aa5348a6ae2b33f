"""The words and cells that the terminal and the page share."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec import Struct

from dubito.offline.evaluation.record import LabelSource
from dubito.offline.evaluation.results import Detection, Measured, Results

NO_FIGURE = "–"
_DETECTION = ("AUROC", "95% interval", "AUC-PR", "PRR", "Unscored")
_COST = ("Samples", "Time")


class Line(Struct, frozen=True):
    name: str
    detection: Detection
    cells: tuple[str, ...]


class Table(Struct, frozen=True):
    title: str
    columns: tuple[str, ...]
    lines: list[Line]


def tables(results: Results) -> Iterator[Table]:
    yield Table("Profile", (*_DETECTION, *_COST), [_line(profile) for profile in results.profiles])
    if claims := [Line(p.name, p.claims, _cells(p.claims)) for p in results.profiles if p.claims]:
        counted = [Line(c.name, c.detection, (*c.cells, *_counts(c.detection))) for c in claims]
        yield Table("Claims", (*_DETECTION, "Count", "Wrong"), counted)
    if signals := [_line(signal) for signal in results.signals if signal.answers.auroc is not None]:
        yield Table("Signal", (*_DETECTION, *_COST), signals)


def overview(results: Results) -> list[tuple[str, str]]:
    judges = dict.fromkeys(name for profile in results.profiles for name in profile.judges)
    return [
        (
            "Answers",
            f"{results.count:,}, of which {results.wrong:,} wrong ({results.wrong / results.count:.1%})",
        ),
        ("Labels", label_sources(results.labels, results.grader)),
        ("Judge", (", ".join(judges) or "none was needed") + (", with context" if results.context else "")),
        *([("Model", ", ".join(results.models))] if results.models else []),
    ]


def label_sources(counts: Mapping[LabelSource, int], grader: str | None) -> str:
    sources = {
        "file": "from the file",
        "match": "by normalised match",
        "model": f"model-labelled by {grader}",
    }
    return ", ".join(f"{count:,} {sources[source]}" for source, count in counts.items())


def remarks(results: Results) -> Iterator[str]:
    """The notes, and what went unscored and why."""
    yield from results.notes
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
    if any(
        line.detection.unscored and line.detection.auroc is not None
        for t in tables(results)
        for line in t.lines
    ):
        yield "Nothing unscored is dropped: in every figure it ties for the most doubtful."


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.01 else f"{seconds * 1000:.1f} ms"


def _line(measured: Measured) -> Line:
    cost = (f"{measured.samples_per_answer:.1f}", duration(measured.seconds_per_answer))
    return Line(measured.name, measured.answers, (*_cells(measured.answers), *cost))


def _cells(found: Detection) -> tuple[str, ...]:
    interval = "–".join(map(_figure, found.auroc_interval)) if found.auroc_interval else NO_FIGURE
    share = found.unscored / found.count
    unscored = "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"
    return _figure(found.auroc), interval, _figure(found.auc_pr), _figure(found.prr), unscored


def _counts(found: Detection) -> tuple[str, str]:
    return f"{found.count:,}", f"{found.wrong / found.count:.1%}"


def _figure(value: float | None) -> str:
    return NO_FIGURE if value is None else f"{value:.3f}"
