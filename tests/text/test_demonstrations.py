"""Finding few-shot examples, and drawing other sets of them."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dubito.core.generation import Message
from dubito.explain.variations import example_sets
from dubito.policy.options import Demonstrations
from dubito.text.prompts import Demonstration, layout_of
from dubito.text.question import is_follow_up

A, B, C = (
    Demonstration("Dull film.", "negative"),
    Demonstration("I loved it", "positive"),
    Demonstration("So-so", "neutral"),
)
LAYOUTS = {
    "one line": ("Example {n}: {input} Label: {output}", "\n", "\nNow: It is long. Label:"),
    "two lines": ("Example {n}: {input}\nLabel: {output}", "\n\n", "\n\nExample 4: It is long.\nLabel:"),
    "captions": ("Example {n}:\nText: {input}\nLabel: {output}", "\n\n", "\n\nText: It is long.\nLabel: "),
    "windows": ("Review: {input}\r\nSentiment: {output}", "\r\n\r\n", "\r\n\r\nReview: Long.\r\nSentiment:"),
    "questions": ("Q: {input}\nA: {output}", "\n", "\nQ: Long?\nA:"),
    "arrows": ("{input} => {output}", "\n", "\nIt is long. =>"),
    "numbered": ("{n}. {input} -> {output}", "\n", ""),
    "bold": ("**Input:** {input}\n**Output:** {output}", "\n\n", "\n\nReply as in\nOutput: <label>"),
    "next line": ("Input:\n{input}\nOutput:\n{output}", "\n\n", "\n\nInput:\nLong.\nOutput:\n"),
    "any captions": ("Satz: {input}\nStimmung: {output}", "\n", "\nSatz: Lang.\nStimmung:"),
    "slashes": ("{input} // {output}", "\n", "\nLong. //"),
    "bars": ("Text: {input} | Label: {output}", "\n", "\n"),
}


@pytest.mark.parametrize(("form", "gap", "tail"), LAYOUTS.values(), ids=LAYOUTS)
def test_examples_in_one_message_are_replaced_in_their_own_form(form, gap, tail):
    def written(examples):
        shown = (form.format(n=n, input=e.input, output=e.output) for n, e in enumerate(examples, 1))
        return (Message("user", f"Task: sort each text.\n\n{gap.join(shown)}{tail}", 0),)

    layout = layout_of(written([A, B, C]))
    assert layout.examples == (A, B, C)
    assert layout.with_others([C, A]) == written([C, A])


def test_outputs_of_several_lines_stay_whole():
    layout = layout_of(
        (Message("system", "Q: 1+1?\nA: Add.\nSo 2.\n\nQ: 2*3?\nA: Multiply.\nSo 6.\n\nBe brief."),)
    )
    assert [example.output for example in layout.examples] == ["Add.\nSo 2.", "Multiply.\nSo 6."]


def test_turns_are_examples_and_others_go_before_the_request():
    turns = [
        Message(role, text) for e in (A, B) for role, text in (("user", e.input), ("assistant", e.output))
    ]
    system, request = Message("system", "Sort."), Message("user", "Long.")
    layout = layout_of((system, *turns, request))
    assert layout.with_others(layout.examples[::-1]) == (system, *turns[2:], *turns[:2], request)
    assert layout_of((system, request)).with_others([A]) == (system, *turns[:2], request)


@given(
    st.lists(
        st.sampled_from(["Label:", "Text:", "A: x", "Q:", "1.", " ", "\n", "\n\n", "=>", "b", "|"]),
        max_size=16,
    )
)
def test_any_text_can_be_laid_out(parts):
    layout = layout_of((Message("user", "".join(parts)),))
    assert layout.with_others([A])[0].text.count(A.input) == 1


def test_balanced_sets_hold_every_label_and_end_in_each():
    pool = tuple(
        Demonstration(f"{label}{n}", label)
        for label, count in (("a", 30), ("b", 3), ("c", 1))
        for n in range(count)
    )
    sets = example_sets((), Demonstrations(pool, sets=6))
    assert all({example.output for example in one} == {"a", "b", "c"} for one in sets)
    assert Counter(one[-1].output for one in sets) == {"a": 2, "b": 2, "c": 2}
    drawn = example_sets((), Demonstrations(pool, size=2, selection="random"))
    assert ({len(one) for one in drawn}, len(set(drawn))) == ({2}, 4)
    assert sorted(example_sets((A, B), Demonstrations()), key=str) == [(A, B), (B, A)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Which U.S. state, in version 3.1?", True),
        ("Do you mean “Who won?” or “Sort it.”?", True),
        ("哪一年？", True),
        ("It was Quimby. Anything else?", False),
        ("Which year", False),
        ("Rates of " + "2.5%, " * 100, False),
    ],
)
def test_a_follow_up_is_one_question(text, expected):
    assert is_follow_up(text) == expected
