"""Results as plain lines, which read the same in a terminal, a pipe and a log."""

from collections.abc import Iterator

from dubito.offline.evaluation.results import Results
from dubito.offline.report.wording import overview, remarks, tables


def lines(results: Results) -> Iterator[str]:
    yield from (f"{label:<9}{value}" for label, value in overview(results))
    blocks = [
        [(table.title, *table.columns), *((line.name, *line.cells) for line in table.lines)]
        for table in tables(results)
    ]
    widths = [
        max(map(len, column)) for column in zip(*(row for block in blocks for row in block), strict=True)
    ]
    for block in blocks:
        yield ""
        for name, *cells in block:
            yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
    yield ""
    yield from (f"- {remark}" for remark in remarks(results))
