"""Answers and their reports in a terminal, for `dubito ask` and `dubito serve --demo`."""

from rich.console import Console
from rich.text import Text

from dubito.cli.common import printable
from dubito.core.explanation import EntropySplit
from dubito.core.report import Report
from dubito.policy.options import VARIATIONS
from dubito.text.excerpts import shortened

_VERDICT_STYLES = {"pass": "bold green", "flag": "bold red", "block": "bold red", "unscored": "bold yellow"}
_SHOWN_ALTERNATIVES = 4
_LINE_CHARACTERS = 80
_BAR_CELLS = 24


def show(answer: str, report: Report | None) -> None:
    """Print an answer with its flagged claims coloured, then its report."""
    console = Console(highlight=False, soft_wrap=True)
    text = Text(printable(answer))
    for claim in report.claims if report else ():
        if claim.flagged:
            text.stylize("red underline", claim.start, claim.end)
    console.print(text)
    lines = [*_lines(report), *_why(report)] if report else [Text("unscored  the profile is off", "dim")]
    for line in lines:
        console.print(Text("  ") + line)


def _lines(report: Report) -> list[Text]:
    verdict = Text(report.verdict, _VERDICT_STYLES[report.verdict])
    if report.score is None:
        return [Text.assemble(verdict, "  ", printable(report.skipped["score"].message))]
    evidence = f"{report.usage.samples} samples, {report.judge} judge" if report.judge else "logprobs only"
    lines = [Text.assemble(verdict, f"  score {report.score:.2f}  ", (f"({evidence})", "dim"))]
    for claim in report.claims:
        if claim.support == "supported" and claim.evidence and not claim.flagged and len(report.claims) == 1:
            lines.append(Text(f'the source says "{_one_line(claim.evidence, 200)}"', "dim"))
        if claim.flagged:
            quoted = f'"{_one_line(claim.text)}": ' if len(report.claims) > 1 else ""
            lines.append(Text.assemble((f"{claim.score:.2f}  ", "red"), quoted, _one_line(claim.reason, 200)))
    if len(report.alternatives) > 1 and len(report.claims) < 2:
        for other in report.alternatives[:_SHOWN_ALTERNATIVES]:
            served = "  (served)" if other.served else ""
            model = f"{_one_line(other.model)}: " if other.model else ""
            lines.append(Text(f"{other.share:4.0%}  {model}{_one_line(other.text)}{served}", "dim"))
    shortfalls = [
        why.message
        for name, why in report.skipped.items()
        if name in ("samples", "witnesses", "judge", "second_opinion")
    ]
    return lines + [Text(f"partial: {printable(message)}", "yellow") for message in shortfalls]


def _why(report: Report) -> list[Text]:
    lines = []
    if found := report.explanation:
        lines += [
            Text(),
            Text.assemble((found.cause.replace("_", " "), "bold"), "  ", _one_line(found.summary, 800)),
        ]
        # One scale for all bars, on which a coin toss fills less than all.
        full = max([1.0, *(split.total for split in found.decomposition.values())])
        lines += [line for name, split in found.decomposition.items() for line in _drawn(name, split, full)]
        if found.question:
            lines.append(Text.assemble(("ask", "bold"), "  ", _one_line(found.question, 800)))
    untried = [name for name in VARIATIONS if name in report.skipped] or report.skipped.keys() & {
        "explanation"
    }
    return lines + [
        Text(f"{name} skipped: {printable(report.skipped[name].message)}", "yellow") for name in untried
    ]


def _drawn(name: str, split: EntropySplit, full: float) -> list[Text]:
    between, total = (round(_BAR_CELLS * nats / full) for nats in (split.between, split.total))
    bar = Text.assemble(
        ("█" * between, "magenta"), ("░" * (total - between), "cyan"), " " * (_BAR_CELLS - total)
    )
    key = Text.assemble(
        ("█", "magenta"), f" between {split.between:.2f}  ", ("░", "cyan"), f" within {split.within:.2f}"
    )
    variants = (
        f"{one.share:6.0%}  {_one_line(one.answer, 30):<30}  {_one_line(one.text, 60)}"
        for one in split.variants
    )
    return [Text.assemble(f"{name:<16}", bar, "  ", key), *(Text(line, "dim") for line in variants)]


def _one_line(text: str | None, width: int = _LINE_CHARACTERS) -> str:
    return shortened(printable(" ".join((text or "").split())), width)
