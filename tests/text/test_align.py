import json
from itertools import pairwise

from hypothesis import assume, given
from hypothesis import strategies as st
from msgspec import Raw

from dubito.text.align import align
from dubito.wire.tokens import read_entries, trusted_tokens


@st.composite
def cut_up(draw, whole):
    cuts = draw(st.sets(st.integers(1, len(whole)))) | {0, len(whole)}
    return [whole[start:end] for start, end in pairwise(sorted(cuts))]


@given(st.text(min_size=1), st.text(), st.data())
def test_any_text_cut_at_any_bytes_is_covered_exactly(text, reasoning, data):
    assume(text.strip())
    hidden = [b"<think>", *([reasoning.encode()] if reasoning else []), text.encode(), b"</think>"]
    pieces = data.draw(cut_up(text.encode()))
    entries = [
        {"token": piece.decode(errors="replace"), "bytes": list(piece), "logprob": logprob}
        for group, logprob in [(hidden, -9), (pieces, -1), ([b"<|im_end|>"], -9)]
        for piece in group
    ]
    tokens = trusted_tokens(read_entries(Raw(json.dumps(entries).encode())), text, filtered=False)
    assert [token.logprob for token in tokens] == [-1] * len(pieces)
    assert "".join(text[start:end] for start, end in dict.fromkeys((t.start, t.end) for t in tokens)) == text


@given(st.lists(st.text(max_size=4)), st.text())
def test_whatever_the_pieces_places_are_in_order_and_inside_the_text(pieces, text):
    places = [place for place in align(pieces, text) or [] if place]
    assert all(0 <= start < end <= len(text) for start, end in places)
    assert all(one == other or one[1] <= other[0] for one, other in pairwise(places))


@given(st.text(min_size=1).filter(lambda text: "\ufffd" not in text), st.data())
def test_with_pieces_missing_the_rest_still_spell_their_slices(text, data):
    pieces = [piece for piece in data.draw(cut_up(text)) if data.draw(st.booleans())]
    for piece, place in zip(pieces, align(pieces, text) or [None] * len(pieces), strict=True):
        assert place is None or text[slice(*place)].strip() == piece.strip()


def test_an_end_marker_is_not_taken_for_the_answer_that_it_contains():
    assert align(["end", "<|im_end|>"], "end") == [(0, 3), None]
