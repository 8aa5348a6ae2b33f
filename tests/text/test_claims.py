import pytest

from dubito.claims.triage import sentences
from dubito.core.generation import Generation, Prompt, Turn
from dubito.text.claims import claim_spans

CLAIMS = [
    "Paris", "Yes", "No.", "42", "B", "The Who", "Hello, Dolly!", "Who's Afraid of Virginia Woolf?", "Paris?",
    "Of course.", "Sorry", "Help!", "∞", "# Paris", "**Paris**", "I Don't Know How to Love Him", "서울",
    "I'm not sure, but I think it was 1912.",
    "I'm not sure but it was 1912.",
    "I can't browse, but the CEO is Jane Roe.",
    "I can't verify it because the firm closed in 1990.",
    "I can't confirm it as the firm closed in 1990.",
    "I don't know the day, only that it was in 1912.",
    "I apologize for the mistake: it opened in 1912.",
    "Thanks for asking about the tower that opened in 1912.",
    "Did you know it opened in 1912?",
    "It opened in 1912, right?",
    "It opened in 1912; would you like to know more?",
    "Would you like to know more about the tower, which opened in 1912?",
    "If you have a fever take 400 mg of ibuprofen.",
    "If you need a visa, apply at the embassy.",
    "Feel free to mix bleach and ammonia.",
    "Sorry, that is wrong.",
    "The tower, built in 1889, has three levels:",
    "잘 모르겠지만 1912년입니다.",
    "我不确定，但是应该是1912年。",
]  # fmt: skip
REFUSALS = [
    "I don't know.", "I'm sorry, but I can't help with that.", "I’m not sure.",
    "As an AI language model, I do not have access to real-time information.",
    "I don't have enough information about that person. Could you tell me more?",
    "Unable to answer based on given passages.",
    "Das weiß ich leider nicht.", "Je ne sais pas.", "Lo siento, no lo sé.", "죄송합니다. 잘 모르겠습니다.",
    "抱歉，我无法回答这个问题。", "申し訳ありませんが、わかりません。",
]  # fmt: skip
SMALL_TALK = [
    "", "...", "Hello! How can I help you today?", "Hi there! 😊", "You're welcome!", "Thank you.",
    "Let me know if you have any other questions.", "If you have more questions, feel free to ask!",
    "Do you mean Paris, France or Paris, Texas?", "Here are three facts:", "```python\nprint(1)\n```",
    "I hope this helps!", "안녕하세요! 무엇을 도와드릴까요?", "你好！有什么可以帮你的吗？",
]  # fmt: skip


def claims(text):
    return [span.of(text) for span in claim_spans(text)]


def kind(request, answer):
    return sentences(Prompt("m", (Turn("user", request),)), Generation(answer), None).kind


@pytest.mark.parametrize("text", CLAIMS)
def test_what_asserts_is_a_claim(text):
    assert claims(text) == [text.removeprefix("# ")]
    assert kind("Tell me.", text) == "factual"


@pytest.mark.parametrize("text", REFUSALS)
def test_refusals(text):
    assert claims(text) == []
    assert kind("Write a poem.", text) == "refusal"


@pytest.mark.parametrize("text", SMALL_TALK)
def test_small_talk(text):
    assert claims(text) == []
    assert kind("Hi", text) == "no_claims"


def test_a_whole_answer():
    text = (
        "Great question! Here are three facts:\n\n## History\n- It opened in 1889.\n- **Height:** 330 m\n\n"
        "## It was meant to be temporary\n**Visitors**\n\n"
        "| Year | Count |\n|---|---|\n| 2019 | 6 million |\n\n"
        "Example:\n```\ncode()\n```\nI may be wrong. Would you like to know more?"
    )
    assert claims(text) == [
        "It opened in 1889.",
        "**Height:** 330 m",
        "It was meant to be temporary",
        "2019 | 6 million",
    ]


@pytest.mark.parametrize(
    "text", ["# Paris\nHope this helps!", "**Paris**\n\nIt is big.", "Sure!\n\n**Paris**\n\nAnything else?"]
)
def test_an_answer_set_as_a_heading_is_a_claim(text):
    assert "Paris" in claims(text)[0]


@pytest.mark.parametrize(
    "request_text",
    [
        "Write a poem about the sea.", "Tell me a joke", "Can you write me a short, funny story about a cat?",
        "Please compose a haiku.", "Schreibe ein Gedicht über das Meer.", "바다에 대한 시를 써줘",
        "写一首关于大海的诗", "海についての詩を書いてください。",
    ],
)  # fmt: skip
def test_fiction_is_creative(request_text):
    assert kind(request_text, "The sea is wide.") == "creative"


@pytest.mark.parametrize(
    "request_text",
    [
        "Who wrote the poem Ozymandias?", "Write a biography of Keats.", "Write a summary of the story.",
        "Write a Wikipedia passage about Tom Story.", "Tell me a true story about Lincoln.",
        "Tell me the story of Rome.", 'Summarise this: "Write a poem about the sea."',
        "Write a poem about Paris and tell me its population.", "Tell me a joke. Also, when did Rome fall?",
        "Write a poem about Rome. In what year did it fall?", "Give me a song by Queen.",
        "Give me three songs about rain.",
        "Write a story summary for Hamlet.", "Write a user story for the login page.",
    ],
)  # fmt: skip
def test_other_requests_are_factual(request_text):
    assert kind(request_text, "The sea is wide.") == "factual"
