"""Release 1's reports, row by row. A failure means that users' calibrations no longer hold: mend the code."""

import pytest
from tests.release1.golden import HERE, assert_unchanged, read_lines, reports_of


@pytest.mark.parametrize("family", sorted(path.stem for path in (HERE / "rows").iterdir()))
async def test_reports_are_those_of_release_1(family):
    rows = read_lines(HERE / "rows" / f"{family}.jsonl")
    assert_unchanged({row["name"]: row["report"] for row in rows}, await reports_of(rows))
