import json

import pytest

from dubito.text.statements import LONGEST_STATEMENT, statements


def read(passage):
    return [(statement.topic, statement.text) for statement in statements(passage)]


def test_a_sentence_keeps_its_place_and_its_headings():
    passage = "# Plans\n## Pro\nIt costs **$20**. It has SSO.\n## Basic\n- Free"
    found = [statement for statement in statements(passage) if statement.text != ":"]
    assert [(statement.topic, statement.text) for statement in found] == [
        (("Plans", "Pro"), "It costs $20."),
        (("Plans", "Pro"), "It has SSO."),
        (("Plans", "Basic"), "Free."),
    ]
    assert found[1].span.of(passage) == "It has SSO."


@pytest.mark.parametrize(
    "table",
    [
        "| Plan | Price |\n|---|---|\n| Pro | 20 |\n| Lite | 5 |",
        "Plan | Price\r\nPro | 20\r\nLite | 5\r\n",
        "Plan,Price\nPro,20\nLite,5",
        "Plan;Price\nPro;20\nLite;5",
        "Plan\tPrice\nPro\t20\nLite\t5",
    ],
)
def test_a_cell_stays_with_its_column(table):
    assert read(table) == [((), "Plan: Pro, Price: 20."), ((), "Plan: Lite, Price: 5.")]


@pytest.mark.parametrize("write", [json.dumps, repr, lambda value: json.dumps(value, indent=2)])
def test_a_nested_value_stays_with_its_subject(write):
    hotels = {"hotels": [{"name": "Ritz", "extras": {"freeParking": False, "spa": None}}, {"name": "Ibis"}]}
    assert read(write(hotels)) == [
        (("hotels 1",), "name: Ritz."),
        (("hotels 1", "Ritz", "extras"), "free Parking: no, spa: not given."),
        (("hotels 2",), "name: Ibis."),
    ]


def test_dates_and_times_are_also_given_as_people_say_them():
    assert read('{"due_at": "2024-05-27T21:30:00Z"}') == [((), "due at: May 27, 2024 21:30 (9:30 pm).")]


def test_json_is_found_amid_prose_and_fences():
    passage = 'The tool said this.\n```json\n{"status": "failed"}\n```\nBe brief.'
    assert [text for _, text in read(passage)] == ["The tool said this.", "status: failed.", "Be brief."]


@pytest.mark.parametrize(
    "passage", ['{"status": "failed", "rea', "```\nstatus = failed\n```", '{"a": ' * 5000 + '"failed"']
)
def test_what_is_not_data_is_still_read(passage):
    assert "failed" in " ".join(text for _, text in read(passage))


def test_a_text_without_stops_is_cut_but_not_lost():
    words = [f"word{n}" for n in range(500)]
    texts = [text for _, text in read(" ".join(words))]
    assert max(map(len, texts)) <= LONGEST_STATEMENT
    assert " ".join(texts).removesuffix(".").split() == words
