"""An answer and its report, for a terminal."""

from rich.console import Console
from rich.text import Text

from dubito.cli.client import printable
from dubito.core.report import Report

_VERDICT_STYLES = {"pass": "bold green", "flag": "bold red", "unscored": "bold yellow"}
_SHOWN_ALTERNATIVES = 4
_LINE_CHARACTERS = 80


def show(answer: str, report: Report | None) -> None:
    console = Console(highlight=False, soft_wrap=True)
    text = Text(printable(answer))
    for claim in report.claims if report else ():
        if claim.flagged:
            text.stylize("red underline", claim.start, claim.end)
    console.print(text)
    for line in _lines(report) if report else [Text("unscored  the profile is off", "dim")]:
        console.print(Text("  ") + line)


def _lines(report: Report) -> list[Text]:
    verdict = Text(report.verdict, _VERDICT_STYLES[report.verdict])
    if report.score is None:
        return [Text.assemble(verdict, "  ", printable(report.skipped["score"].message))]
    evidence = f"{report.usage.samples} samples, {report.judge} judge" if report.judge else "logprobs only"
    lines = [Text.assemble(verdict, f"  score {report.score:.2f}  ", (f"({evidence})", "dim"))]
    for claim in report.claims:
        if claim.flagged:
            quoted = f'"{_one_line(claim.text)}": ' if len(report.claims) > 1 else ""
            lines.append(Text.assemble((f"{claim.score:.2f}  ", "red"), quoted, _one_line(claim.reason, 200)))
    if len(report.alternatives) > 1 and len(report.claims) < 2:
        for other in report.alternatives[:_SHOWN_ALTERNATIVES]:
            served = "  (served)" if other.served else ""
            lines.append(Text(f"{other.share:4.0%}  {_one_line(other.text)}{served}", "dim"))
    shortfalls = [why.message for name, why in report.skipped.items() if name in ("samples", "judge")]
    return lines + [Text(f"partial: {printable(message)}", "yellow") for message in shortfalls]


def _one_line(text: str | None, width: int = _LINE_CHARACTERS) -> str:
    line = printable(" ".join((text or "").split()))
    return line if len(line) <= width else line[: width - 1] + "…"
