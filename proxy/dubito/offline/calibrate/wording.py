"""What the terminal and the page say of a calibration."""

from collections.abc import Iterable, Iterator

from dubito.calibration.calibration import SHIPPED_SCORE, Calibration
from dubito.offline.calibrate.findings import HeldOut, kept_claims, mean_set_size
from dubito.offline.calibrate.fitting import percent
from dubito.offline.calibrate.sources import Source
from dubito.offline.report.wording import NO_FIGURE

_ANY_TEMPERATURE = (
    "The rows state no temperature, so it applies at any. Serve at the one that they were made with."
)


def overview(calibration: Calibration, source: Source) -> list[tuple[str, str]]:
    method, examples = calibration.method, source.examples
    wrong = sum(example.is_wrong for example in examples)
    judges = ", ".join(dict.fromkeys(case.judge for case in calibration.cases if case.judge))
    counts = " to ".join(map(str, dict.fromkeys((method.first_samples, method.max_samples))))
    return [
        ("Answers", f"{len(examples):,}, of which {wrong:,} wrong ({wrong / len(examples):.1%})"),
        ("Labels", source.labelled_by),
        ("Model", method.model),
        ("Profile", f"{method.profile}, {counts} samples" + (", with context" if method.has_context else "")),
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


def guarantees(calibration: Calibration, source: Source) -> Iterator[str]:
    drawn = [example for example in source.examples if example.is_drawn]
    if answers := calibration.answers:
        yield (
            f"Of the answers that pass the threshold {answers.threshold:.4f}, at most "
            f"{percent(answers.max_error)} are wrong, with {percent(answers.confidence)} confidence."
        )
    if claims := calibration.claims:
        kept, _ = kept_claims(claims.threshold, drawn)
        yield (
            f"In {percent(1 - claims.max_error)} of answers or more, every claim below "
            f"{claims.threshold:.4f} is true. Here that keeps {kept:.0%} of claims."
        )
    if sets := calibration.sets:
        yield (
            f"A set of {sets.of} by {sets.method.upper()} holds the truth for {percent(sets.coverage)} of "
            f"requests or more. Here it has {mean_set_size(calibration, drawn):.2f} on average."
        )


def figures(found: HeldOut) -> list[tuple[str, str]]:
    return [
        ("Pass", f"{found.passed:.1%}"),
        ("Wrong of those", f"{found.wrong_of_passed:.1%}"),
        ("AUROC", NO_FIGURE if found.auroc is None else f"{found.auroc:.3f}"),
        ("ECE", f"{found.ece:.3f}"),
        ("Brier", f"{found.brier:.3f}"),
    ]


def remarks(calibration: Calibration, source: Source) -> Iterator[str]:
    yield from source.notes
    if calibration.regressions and (used := [*calibration.regressions[0].weights.keys() - {SHIPPED_SCORE}]):
        yield f"Besides the shipped score, the fit uses {', '.join(sorted(used))}."
    if calibration.at_any_temperature:
        yield _ANY_TEMPERATURE
    yield "The guarantees hold for traffic like these answers."


def lines(calibration: Calibration, source: Source, found: HeldOut | None) -> Iterator[str]:
    yield from (f"{label:<9}{value}" for label, value in overview(calibration, source))
    yield ""
    yield from guarantees(calibration, source)
    if found:
        yield ""
        yield f"On the {found.count:,} answers that were held out of the fit:"
        yield from (f"  {label:<16}{value:>6}" for label, value in figures(found))
    yield ""
    yield from (f"- {remark}" for remark in remarks(calibration, source))
