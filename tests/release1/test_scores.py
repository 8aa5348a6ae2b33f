"""Release 1's reports, row by row. A failure means that users' calibrations no longer hold: mend the code."""

import pytest
from tests.release1.golden import HERE, assert_unchanged, read_lines, reports_of


def pinned(row):
    """Nothing waits for the samples of an answer that asserts nothing, so how many came is chance."""
    report = row["report"]
    is_race = row["route"] == "chat" and report["kind"] in ("refusal", "creative", "no_claims")
    if not is_race:
        return report
    settled = ("status", "score", "calibrated", "verdict", "threshold", "action", "kind", "claims")
    return {name: report[name] for name in settled}


@pytest.mark.parametrize("family", sorted(path.stem for path in (HERE / "rows").iterdir()))
async def test_reports_are_those_of_release_1(family):
    rows = read_lines(HERE / "rows" / f"{family}.jsonl")
    assert_unchanged({row["name"]: pinned(row) for row in rows}, await reports_of(rows))
