"""One HTML file that needs nothing else: no script, no font, no request."""

from collections.abc import Iterable, Iterator
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from dubito.offline.evaluation.results import ProfileResult, Results
from dubito.offline.report import charts
from dubito.offline.report.markup import tag
from dubito.offline.report.wording import NO_FIGURE, Table, duration, overview, remarks, tables

_HEADINGS = {"Profile": "Profiles", "Claims": "Claim by claim", "Signal": "Single signals"}
_GLOSSARY = {
    "AUROC": "The chance that a wrong answer scores above a right one. Guessing gives 0.5.",
    "AUC-PR": "Average precision for wrong answers. Guessing gives the share that is wrong.",
    "PRR": "The accuracy gained by rejecting up to half of the answers, as a share of the most possible.",
    "Time": "Scoring only, without the upstream. A signal shows the cost of the profile it was measured in.",
}


def page(results: Results) -> str:
    return document(f"{results.file} · Dubito evaluation", _sections(results))


def document(title: str, sections: Iterable[Element]) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", files(__package__).joinpath("page.css").read_text(encoding="utf-8")),
    )
    body = tag("body", tag("main", *sections))
    return "<!doctype html>\n" + tostring(
        tag("html", head, body, lang="en"), encoding="unicode", method="html"
    )


def _sections(results: Results) -> Iterator[Element]:
    yield tag("p", "Dubito evaluation", class_="eyebrow")
    yield tag("h1", results.file)
    yield definitions(overview(results), "overview")
    yield tag("div", *map(_card, results.profiles), class_="cards")
    if notes := [tag("li", remark) for remark in remarks(results)]:
        yield tag("ul", *notes, class_="notes")
    if any(profile.answers.auroc is not None for profile in results.profiles):
        yield tag("h2", "Detection against cost")
        yield _legend(results)
        yield tag(
            "div",
            figure("AUROC by samples", charts.auroc_by_samples(results)),
            figure("AUROC by time", charts.auroc_by_time(results)),
            figure("Accuracy of what is kept", charts.accuracy_by_rejection(results)),
            definitions(list(_GLOSSARY.items()), "glossary panel"),
            class_="figures",
        )
    for table in tables(results):
        yield tag("h2", _HEADINGS[table.title])
        yield tag("div", _table(table), class_="panel scrolls")


def definitions(pairs: list[tuple[str, str]], style: str) -> Element:
    return tag("dl", *(tag("div", tag("dt", term), tag("dd", text)) for term, text in pairs), class_=style)


def _card(profile: ProfileResult) -> Element:
    auroc = profile.answers.auroc
    cost = f"{profile.samples_per_answer:.1f} samples and {duration(profile.seconds_per_answer)} an answer"
    is_unscored = profile.answers.unscored == profile.answers.count
    return tag(
        "div",
        tag("h3", profile.name),
        tag("p", NO_FIGURE if auroc is None else f"{auroc:.3f}", tag("small", "AUROC"), class_="headline"),
        tag("p", "Nothing could be scored" if is_unscored else cost),
        class_=f"panel card {profile.name}",
    )


def _legend(results: Results) -> Element:
    keys = [tag("li", p.name, class_=p.name) for p in results.profiles if p.answers.auroc is not None]
    dashes = tag("li", "guessing, and perfect detection", class_="dashes")
    return tag("ul", *keys, tag("li", "a single signal"), dashes, class_="legend")


def figure(caption: str, chart: Element) -> Element:
    return tag("figure", tag("figcaption", caption), chart, class_="panel")


def _table(table: Table) -> Element:
    head = tag("tr", *(tag("th", column, scope="col") for column in ("", "0 · guessing · 1", *table.columns)))
    rows = (
        tag(
            "tr",
            tag("th", line.name, scope="row"),
            tag("td", charts.interval_bar(line.detection)),
            *(tag("td", cell) for cell in line.cells),
            class_="" if table.title == "Signal" else line.name,
        )
        for line in table.lines
    )
    return tag("table", tag("thead", head), tag("tbody", *rows))
