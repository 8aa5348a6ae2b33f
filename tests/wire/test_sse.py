import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dubito.core.errors import ApiError
from dubito.wire import sse
from dubito.wire.sse import EventParser

LINE_ENDS = st.sampled_from([b"\n", b"\r\n", b"\r"])
PAYLOADS = st.lists(
    st.text().map(lambda text: json.dumps({"t": text}, ensure_ascii=False).encode()), max_size=4
)


def parse(parts):
    parser = EventParser()
    return [event for part in parts for event in parser.feed(part)] + parser.finish()


@given(PAYLOADS, LINE_ENDS, st.sampled_from([b"data: ", b"data:"]))
def test_every_split_gives_the_same_events(payloads, end, prefix):
    stream = b"".join(b": ping" + end * 2 + b"event: e" + end + prefix + p + end * 2 for p in payloads)
    splits = [[stream[:cut], stream[cut:]] for cut in range(len(stream) + 1)]
    for parts in [*splits, [bytes([byte]) for byte in stream]]:
        events = parse(parts)
        assert [event.data for event in events if event.data is not None] == payloads
        assert b"".join(event.raw for event in events).rstrip() == stream.rstrip()


def test_data_lines_are_joined_and_a_bom_is_skipped():
    assert [event.data for event in parse([b'\xef\xbb\xbfdata: {"a":\ndata: 1}\n\n'])] == [b'{"a":\n1}']


def test_a_rewritten_event_keeps_its_name_and_id():
    (event,) = parse([b"event: e\r\nid: 4\r\ndata: {}\r\n\r\n"])
    assert event.with_data(b'{\n"a":1}') == b'event: e\nid: 4\ndata: {\ndata: "a":1}\n\n'


@pytest.mark.parametrize(("tail", "data"), [(b"data: [DONE]", [b"[DONE]"]), (b'data: {"a": "cu', [])])
def test_a_last_event_with_no_blank_line_counts_only_if_whole(tail, data):
    assert [event.data for event in parse([tail])] == data


def test_an_endless_event_is_refused(monkeypatch):
    monkeypatch.setattr(sse, "MAX_EVENT_BYTES", 1024 * 1024)
    with pytest.raises(ApiError, match="limit of 1 MB"):
        parse([b"data: ", *[b"x" * 1024] * 1025])
