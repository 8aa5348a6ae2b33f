import json

import pytest
from msgspec import Struct

from dubito.core.errors import SetupError
from dubito.offline.journal import Journal

OLD = b'{"key":"a","text":"paid"}\n'


class Call(Struct):
    key: str
    text: str


@pytest.fixture
def path(tmp_path):
    return tmp_path / "calls.jsonl"


@pytest.mark.parametrize(
    "content",
    [
        OLD,
        OLD.strip(),
        b"\xef\xbb\xbf" + OLD.replace(b"\n", b"\r\n\r\n"),
        *(OLD + torn for torn in (b'{"k', b'{"key":"b","text":"\xc3', b"\0" * 9)),
    ],
)
def test_a_journal_resumes_and_new_lines_have_a_version(path, content):
    path.write_bytes(content)
    with Journal(path, Call) as journal:
        journal.add(Call("b", "new"))
    with Journal(path, Call) as journal:
        assert [journal.get(key).text for key in "ab"] == ["paid", "new"]
    assert json.loads(path.read_bytes().splitlines()[-1])["journal_version"] == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"key":"b","te\n' + OLD, "line 2 cannot be read"),
        (b'{"key":"b","text":7}', "line 2 cannot be read"),
        (b"<<<<<<< HEAD\n\xff\n", r"line 2 \(and 1 more\) cannot be read"),
        (b'{"key":"b","parts":[],"journal_version":2}\n', "line 2 was written by a newer Dubito"),
    ],
)
def test_a_bad_line_stops_the_run_before_it_pays_again(path, line, cause):
    path.write_bytes(OLD + line)
    with pytest.raises(SetupError, match=f"calls.jsonl, {cause}"), Journal(path, Call):
        pass
    assert path.read_bytes() == OLD + line


def test_a_bad_line_that_cost_nothing_is_named_and_passed_over(path, caplog):
    path.write_bytes(b"oops\n" + OLD)
    with Journal(path, Call, is_paid_for=False) as journal:
        assert journal.get("a").text == "paid"
    assert "calls.jsonl, line 1 cannot be read" in caplog.text
