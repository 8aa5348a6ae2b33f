"""A calibration for people: how it does on held-out answers, in the terminal and on a page."""

import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from xml.etree.ElementTree import Element

import numpy as np
import yaml
from msgspec import Struct

from dubito.calibration.calibration import SHIPPED_SCORE, Calibration
from dubito.offline import metrics
from dubito.offline.calibrate.examples import LabelledAnswer, LabelledData
from dubito.offline.calibrate.fitting import covered, labelled, labelled_claims, percent
from dubito.offline.pages import Frame, definitions, document, figure, linear_axis, note_list, tag
from dubito.offline.terminal import NO_FIGURE


class ScoreBin(Struct, frozen=True):
    count: int
    score: float
    wrong: float
    """The share."""


class HeldOutFigures(Struct, frozen=True):
    count: int
    wrong: float
    auroc: float | None
    ece: float
    brier: float
    passed: float
    wrong_of_passed: float
    bins: list[ScoreBin]
    risks: list[tuple[float, float]]
    """For each threshold, the share that passes and the share of those that is wrong."""


def held_out(calibration: Calibration, examples: Sequence[LabelledAnswer]) -> HeldOutFigures:
    """Measure a calibration on answers that it was not fitted on."""
    scored = covered(calibration, examples)
    scores = np.array([calibration.probability(example.seen) for example in scored], dtype=np.float64)
    served = labelled(calibration, scored)
    is_wrong, count = served.is_wrong, len(scored)
    members = metrics.bins_of(scores)
    bins = [
        ScoreBin(int(inside.sum()), float(scores[inside].mean()), float(is_wrong[inside].mean()))
        for inside in (members == index for index in np.unique(members))
    ]
    passed, wrong = served.passed(calibration.threshold)
    steps = map(served.passed, np.unique(np.quantile(scores, np.linspace(0, 1, 201), method="lower")) + 5e-5)
    return HeldOutFigures(
        count=count,
        wrong=float(is_wrong.mean()),
        auroc=metrics.auroc(scores, is_wrong) if metrics.has_both_classes(is_wrong) else None,
        ece=metrics.calibration_error(scores, is_wrong),
        brier=float(((scores - is_wrong) ** 2).mean()),
        passed=passed / count,
        wrong_of_passed=wrong / max(passed, 1),
        bins=bins,
        risks=[(passing / count, errors / passing) for passing, errors in steps if passing],
    )


def kept_claims(calibration: Calibration, examples: Sequence[LabelledAnswer]) -> tuple[float, float]:
    """The share of claims that is kept, and the share of answers that keep a false one."""
    assert calibration.claims
    threshold, answers = calibration.claims.threshold, labelled_claims(calibration, examples)
    kept = [[is_true for score, is_true in claims if score < threshold] for claims in answers]
    return sum(map(len, kept)) / sum(map(len, answers)), fmean(not all(truths) for truths in kept)


def mean_set_size(calibration: Calibration, examples: Sequence[LabelledAnswer]) -> float:
    return fmean(len(chosen) for example in examples if (chosen := calibration.set_of(example.seen)))


_ANY_TEMPERATURE = (
    "The rows state no temperature, so it applies at any. Serve at the one that they were made with."
)


def overview(calibration: Calibration, source: LabelledData) -> list[tuple[str, str]]:
    method, examples = calibration.method, source.examples
    wrong = sum(example.is_wrong for example in examples)
    judges = ", ".join(dict.fromkeys(case.judge for case in calibration.cases if case.judge))
    counts = " to ".join(map(str, dict.fromkeys((method.first_samples, method.max_samples))))
    return [
        ("Answers", f"{len(examples):,}, of which {wrong:,} wrong ({wrong / len(examples):.1%})"),
        ("Labels", source.labelled_by),
        ("Model", method.model),
        ("Profile", f"{method.profile}, {counts} samples" + (", with context" if method.has_context else "")),
        *([("Witness", ", ".join(method.witnesses))] if method.witnesses else []),
        ("Scorer", str(method.scorer)),
        ("Judge", judges or "none was needed"),
        ("Covers", _covered(calibration)),
    ]


def _covered(calibration: Calibration) -> str:
    def listed(values: Iterable[object]) -> str:
        return " or ".join(sorted({str(value) for value in values}))

    cases, method = calibration.cases, calibration.method
    parts = [f"{listed(case.kind for case in cases)} answers"]
    if method.first_samples < method.max_samples:
        parts.append(f"{listed('long' if case.in_one_round else 'short' for case in cases)} prompts")
    if not calibration.at_any_temperature:
        parts.append(
            f"temperature {listed('unset' if c.temperature is None else c.temperature for c in cases)}"
        )
    return ", ".join(parts)


def guarantees(calibration: Calibration, source: LabelledData) -> Iterator[str]:
    drawn = [example for example in source.examples if example.is_drawn]
    if answers := calibration.answers:
        yield (
            f"Of the answers that pass the threshold {answers.threshold:.4f}, at most "
            f"{percent(answers.max_error)} are wrong, with {percent(answers.confidence)} confidence."
        )
    if claims := calibration.claims:
        kept, _ = kept_claims(calibration, drawn)
        yield (
            f"In {percent(1 - claims.max_error)} of answers or more, every claim below "
            f"{claims.threshold:.4f} is true. Here that keeps {kept:.0%} of claims."
        )
    if sets := calibration.sets:
        yield (
            f"A set of {sets.of} by {sets.method.upper()} holds the truth for {percent(sets.coverage)} of "
            f"requests or more. Here it has {mean_set_size(calibration, drawn):.2f} on average."
        )


def figures(found: HeldOutFigures) -> list[tuple[str, str]]:
    return [
        ("Pass", f"{found.passed:.1%}"),
        ("Wrong of those", f"{found.wrong_of_passed:.1%}"),
        ("AUROC", NO_FIGURE if found.auroc is None else f"{found.auroc:.3f}"),
        ("ECE", f"{found.ece:.3f}"),
        ("Brier", f"{found.brier:.3f}"),
    ]


def remarks(calibration: Calibration, source: LabelledData) -> Iterator[str]:
    yield from source.notes
    fits = {
        "the fit": next(iter(calibration.regressions), None),
        "the claims' fit": calibration.claim_regression,
    }
    for name, regression in fits.items():
        if regression and (used := regression.weights.keys() - {SHIPPED_SCORE}):
            yield f"Besides the shipped score, {name} uses {', '.join(sorted(used))}."
    if lacking := sum(bool(calibration.lack_in(example.seen)) for example in source.examples):
        yield f"Left out: {lacking:,} with a claim that lacks one of those signals."
    if calibration.at_any_temperature:
        yield _ANY_TEMPERATURE
    yield "The guarantees hold for traffic like these answers."


def lines(calibration: Calibration, source: LabelledData, found: HeldOutFigures | None) -> Iterator[str]:
    """The calibration for a terminal."""
    yield from (f"{label:<9}{value}" for label, value in overview(calibration, source))
    yield ""
    yield from guarantees(calibration, source)
    if found:
        yield ""
        yield f"On the {found.count:,} answers that were held out of the fit:"
        yield from (f"  {label:<16}{value:>6}" for label, value in figures(found))
    yield ""
    yield from (f"- {remark}" for remark in remarks(calibration, source))


# Where fewer pass, one wrong answer would stretch the scale.
_LEAST_SHOWN = 0.03
_GLOSSARY = {
    "AUROC": "The chance that a wrong answer scores above a right one. Guessing gives 0.5, and perfection 1.",
    "ECE": "The mean gap between a score and the share of such answers that is wrong. Lower is better.",
    "Brier": "The mean squared error of the scores as probabilities. Always saying 0.5 gives 0.25.",
}


def page(calibration: Calibration, source: LabelledData, found: HeldOutFigures | None, file: str) -> str:
    """The calibration as HTML, with the reliability diagram and the risk-coverage curve."""
    title = f"{calibration.method.model or 'Answers'}, on the labels in {source.name}"
    return document("calibration", title, _sections(calibration, source, found, file))


def _sections(
    calibration: Calibration, source: LabelledData, found: HeldOutFigures | None, file: str
) -> Iterator[Element]:
    yield definitions(overview(calibration, source), "overview")
    promised = (tag("p", text, class_="panel card balanced") for text in guarantees(calibration, source))
    yield tag("div", *promised, class_="cards")
    if found and calibration.answers:
        yield tag("h2", f"On the {found.count:,} answers that were held out of the fit")
        yield tag("div", *(_tile(*pair) for pair in figures(found)), class_="tiles")
        reliability = figure("Reliability: a good score lies on the diagonal", _reliability(found))
        risks = _risks(found, calibration.answers.max_error)
        coverage = figure("Risk against coverage: the dot is the threshold", risks)
        yield tag("div", reliability, coverage, class_="figures balanced")
        yield definitions(list(_GLOSSARY.items()), "glossary panel")
    yield from note_list(remarks(calibration, source))
    yield tag("h2", "To block with it")
    yield tag(
        "p", "Put this into Dubito's settings, with the file beside them. A running Dubito reloads both."
    )
    yield tag("pre", _settings(calibration, source.policy or "default", file), class_="panel")


def _settings(calibration: Calibration, policy: str, file: str) -> str:
    method = calibration.method
    own: dict[str, object] = {"action": "block", "on_unscored": "block", "calibration": file}
    own["profile"] = method.profile
    own |= {"witnesses": list(method.witnesses)} if method.witnesses else {}
    own |= {"context": True} if method.has_context else {}
    own |= {"samples": method.max_samples} if method.first_samples == method.max_samples > 0 else {}
    return yaml.safe_dump({"policies": {policy: own}}, sort_keys=False, allow_unicode=True)


def _tile(label: str, value: str) -> Element:
    return tag("div", tag("p", label, class_="eyebrow"), tag("p", value, class_="headline"), class_="panel")


def _reliability(found: HeldOutFigures) -> Element:
    frame = Frame(linear_axis("Score", 0, 1), linear_axis("Share wrong", 0, 1, ".0%"))

    def dot(each: ScoreBin) -> Element:
        tooltip = f"{each.count:,} answers: score {each.score:.2f}, {each.wrong:.0%} wrong"
        return frame.dot(each.score, each.wrong, 2.5 + 9 * math.sqrt(each.count / found.count), tooltip)

    curve = frame.line([(each.score, each.wrong) for each in found.bins], "trend")
    return frame.around(frame.line([(0, 0), (1, 1)], "guide"), curve, *map(dot, found.bins))


def _risks(found: HeldOutFigures, max_error: float) -> Element:
    shown = [point for point in found.risks if point[0] >= min(_LEAST_SHOWN, found.passed)]
    frame = Frame(
        linear_axis("Share of answers that pass", 0, 1, ".0%"),
        linear_axis("Share of those that is wrong", 0, max(max_error, *(risk for _, risk in shown)), ".0%"),
    )
    return frame.around(
        frame.line([(0, max_error), (1, max_error)], "guide"),
        tag("text", "the bound", x=frame.x(0), y=frame.y(max_error) - 6),
        frame.line(shown, "curve"),
        tag("circle", cx=frame.x(found.passed), cy=frame.y(found.wrong_of_passed), r=6, class_="point"),
    )
