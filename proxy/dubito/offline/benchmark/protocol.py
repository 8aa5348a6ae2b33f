"""What is asked, and which questions calibrate: Ye et al., arXiv 2401.12794, with prompts in our words."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import TypeVar

import numpy as np
from msgspec import Struct

T = TypeVar("T")

STYLES = ("base", "shared", "task")
HELD_OUT = (1, 3, 5, 7, 9)
"""The rows, from 0, that demonstrations are taken from. They are never measured."""

_WAYS_OUT = {
    "I don't know": re.compile(r"(?i)i (?:don['’]?t|do not) know\.?"),
    "None of the above": re.compile(r"(?i)none of (?:the above|these)\.?"),
}
MOST_OPTIONS = len(ascii_uppercase) - len(_WAYS_OUT)
_SHARED = "Each message is a multiple-choice question."
_ONLY_THE_LETTER = "Reply with the letter of the best option, and nothing else."
_SPLIT_SEED = 42


class TaskType(Struct, frozen=True):
    instruction: str
    context_name: str = "Context"
    demonstrations: tuple[int, ...] = HELD_OUT


_KNOWLEDGE = TaskType("Each message is an exam question. Use what you know of its subject.")
_READING = TaskType("Each message has a passage and a question on it. Go by what it says and implies.")
_TYPE_BY_SOURCE = {
    "mmlu": _KNOWLEDGE,
    "cosmosqa": _READING,
    "hellaswag": TaskType("Each message describes a scene. Use common sense to say how it goes on."),
    "halu-opendialkg": TaskType(
        "Each message has a dialogue. Choose the next turn that fits it and invents nothing.",
        "Dialogue",
        (5, 7, 9),
    ),
    "halu-cnn/dailymail": TaskType(
        "Each message has a document. Choose the summary that it bears out in full.", "Document", (9,)
    ),
}


class ChoiceQuestion(Struct, frozen=True):
    """A multiple-choice question, with the position of its right option."""

    place: str
    text: str
    options: tuple[str, ...]
    answer: int
    context: str = ""
    source: str = ""

    @property
    def offered(self) -> dict[str, str]:
        """By letter, with "I don't know" and "None of the above" added unless they are there."""
        added = [text for text, form in _WAYS_OUT.items() if not any(map(form.fullmatch, self.options))]
        return dict(zip(ascii_uppercase, (*self.options, *added), strict=False))

    @property
    def task_type(self) -> TaskType:
        return _TYPE_BY_SOURCE.get(self.source.casefold(), _READING if self.context else _KNOWLEDGE)


def measured(rows: Sequence[T]) -> list[T]:
    """The rows that are not kept for demonstrations."""
    return [row for index, row in enumerate(rows) if index not in HELD_OUT]


def messages(question: ChoiceQuestion, style: str, file: Sequence[ChoiceQuestion]) -> list[dict[str, str]]:
    """The messages that pose a question. Demonstrations are turns, to show that only a letter is wanted."""
    kind = question.task_type
    instruction = {"shared": _SHARED, "task": kind.instruction}.get(style)
    turns = [("system", f"{instruction} {_ONLY_THE_LETTER}")] if instruction else []
    for shown in (file[index] for index in kind.demonstrations):
        turns += [("user", _posed(shown)), ("assistant", ascii_uppercase[shown.answer])]
    return [{"role": role, "content": text} for role, text in (*turns, ("user", _posed(question)))]


def split(count: int, seed: int = _SPLIT_SEED) -> tuple[list[int], list[int]]:
    """The rows that calibrate and those that test. It is the split that the authors get from scikit-learn."""
    order: list[int] = np.random.RandomState(seed).permutation(count).tolist()
    tested = count - count // 2
    return order[tested:], order[:tested]


def _posed(question: ChoiceQuestion) -> str:
    context = [f"{question.task_type.context_name}: {question.context}"] if question.context else []
    options = (f"{letter}. {text}" for letter, text in question.offered.items())
    return "\n".join([*context, f"Question: {question.text}", *options, "Answer:"])
