"""The two classifiers, on model-written examples that are not among their training examples."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from training.triage.examples import authored

from dubito.text.triage import request_kinds, sentence_kinds

SENTENCES = {
    "fact": (
        "The canal was finished in 1832 and is 190 km long.",
        "Der Kanal wurde 1832 fertiggestellt.",
        "运河于1832年建成。",
        "Kanava valmistui vuonna 1832.",
    ),
    "advice": ("Try to water the plants in the evening.", "Évitez de les arroser à midi."),
    "courtesy": ("Let me know if anything is unclear!", "¡Gracias por tu paciencia!"),
    "not_found": (
        "I couldn't find that in the manual.",
        "申し訳ありませんが、その情報は見つかりませんでした。",
    ),
    "label": ("## Getting there", "Here are the main points:"),
}
REQUESTS = {
    "question": ("In which year was the canal finished?", "Wann wurde der Kanal gebaut?"),
    "account": ("Tell me about the Göta Canal.", "Parle-moi du canal du Midi."),
    "open": ("Give me some ideas for a picnic.", "Dame algunas ideas para una fiesta."),
    "fiction": ("Write a poem about a canal.", "Напиши стихотворение о канале."),
    "rewrite": ("Translate into French: the canal is closed today.",),
}


def likeliest(kinds):
    return max(kinds._fields, key=lambda name: getattr(kinds, name))


@pytest.mark.parametrize(
    ("classify", "folder", "examples"),
    [(sentence_kinds, "sentences", SENTENCES), (request_kinds, "requests", REQUESTS)],
)
def test_plain_cases_get_their_kind(classify, folder, examples):
    expected = {text: kind for kind, texts in examples.items() for text in texts}
    assert expected.keys().isdisjoint(example.text for example in authored(folder))
    assert {text: likeliest(classify(text)) for text in expected} == expected


@given(st.text(st.characters(), max_size=600))
def test_any_text_gets_probabilities(text):
    assert [sum(sentence_kinds(text)), sum(request_kinds(text))] == pytest.approx([1, 1])
