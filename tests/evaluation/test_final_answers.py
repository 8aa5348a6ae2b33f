"""Recorded answers are graded by what they conclude, not by what they thought on the way."""

import pytest

from dubito.offline.records import matches
from dubito.text.labels import LabelMatcher, LabelMention

THOUGHTS = ["<think>Paris?</think>", "<thought>Paris?</thought>\n", "<|channel>thought Paris?<channel|>"]


@pytest.mark.parametrize("thought", THOUGHTS)
@pytest.mark.parametrize("labels", [(), ("Paris", "Lyon")])
def test_a_gold_answer_in_the_reasoning_does_not_count(thought, labels):
    assert not matches(f"{thought}Lyon", ["Paris"], labels)
    assert matches(f"{thought}Lyon", ["Lyon"], labels)


@pytest.mark.parametrize("thought", THOUGHTS)
def test_a_label_keeps_its_place_in_the_whole_text(thought):
    assert LabelMatcher(["Paris", "Lyon"]).given_in(f"{thought}Lyon") == LabelMention(1, len(thought))
