"""Find the sources in a prompt, for `context: auto`: tool results, documents, and the user's own text."""

import re
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from dubito.core.generation import Message, Prompt, last_user_turn
from dubito.text.figures import figures
from dubito.text.instructions import is_instruction, without_examples
from dubito.text.markdown import code_spans
from dubito.text.prompts import layout_of
from dubito.text.sentences import sentences
from dubito.text.terms import terms
from dubito.text.triage import request_kinds, sentence_kinds

Purpose = Literal["rewrite", "answer", "background", "details"]
"""What the sources are for: a text to rework, documents that came with the question, knowledge that may or
may not bear on it, or the particulars of a draft."""

_INSTRUCTING = ("system", "developer")
_BREAK = re.compile(r"\n\s*\n")
# A multiple-choice question ends with its options, and perhaps with a line on how to answer.
_OPTIONS = re.compile(r"(?im)^\(?a[.):] .*\n+\(?b[.):] .*(?:\n+\(?[c-z][.):] .*)*+[^?？]{0,200}\Z")
# A caption, a tag, a citation's number, a rule, quotation marks, JSON or a table sets a document apart.
_MARKED = re.compile(
    r"""(?m)^\W{0,4}(?!(?i:question|q|answer|a|note|hint|problem|task)\W)"""
    r"""[^\W\d]\w{1,15}(?: \w{1,15}){0,2}\W{0,2}[:：]"""
    r"""|<(\w{1,30})\b[^<>\n]{0,200}>\s|^\[\w{1,20}\]|^(?:---|###? |\"\"\")|\{\s*"\w|\|.*\|"""
)
_ASKS = re.compile(r"[?？؟]\W*\Z|\A\W*(?i:question|q|query)\W{0,2}[:：]", re.MULTILINE)
_OF_ONESELF = re.compile(r"\b(?:I|[Mm]y|me)\b")
_BEFORE_TEXT = re.compile(r"""[:：]\s+|\n|\s(?=["“„«])""")
_PERSONA = re.compile(r"(?i)\W*(?:you(?: are|['’]re| have| will)|your|act as)\b")
_DIGIT = re.compile(r"\d")

# The user's own request is seldom longer than this, and a word problem or a case seldom longer than that.
_LONGEST_ASK, _LONGEST_PROBLEM = 400, 1500
_SHORTEST_MARKED, _SHORTEST_DOCUMENT = 40, 300
_SHORTEST_FACTS, _FEWEST_FACTS = 200, 3
_LONGEST_INSTRUCTIONS = 6000
_LONGEST_LABEL = 30
_LIKELY, _SURE = 0.5, 0.8


class Sources(Struct, frozen=True):
    """What a prompt gives its answer to rest on."""

    passages: tuple[str, ...]
    purpose: Purpose
    request: str
    """The last user turn, without its documents."""
    has_fresh_results: bool = False
    """A tool has answered since that turn."""


def sources_in(prompt: Prompt) -> Sources | None:
    """Return a prompt's sources, if it has any. The model's own words and the user's questions are none."""
    last, request = last_user_turn(prompt.turns), prompt.request
    ask, own = _ask_and_text(request)
    purpose: Purpose = "answer" if own else "background"
    if _is_rewriter(prompt):
        ask, own, purpose = "", request, "rewrite"
    elif rewritten := _to_rewrite(request):
        (ask, own), purpose = rewritten, "rewrite"
    elif own and (kinds := request_kinds(ask or request)).open + kinds.fiction > _LIKELY:
        purpose = "background"
    passages = [
        own if at == last else _source_of(turn.role, turn.text) for at, turn in enumerate(prompt.turns)
    ]
    if not any(passages):
        return Sources((request,), "details", "") if _has_details(request) else None
    if _is_few_shot(prompt) and not any(turn.role == "tool" for turn in prompt.turns):
        return None
    is_fresh = any(turn.role == "tool" and turn.text for turn in prompt.turns[last or 0 :])
    return Sources(tuple(filter(None, passages)), purpose, ask if own else request, is_fresh)


def question_in(turn: str) -> str:
    """Return what a user's turn asks, without the documents that it carries."""
    return _ask_and_text(turn)[0] or turn


def _source_of(role: str, text: str) -> str:
    if role == "user":
        return (_to_rewrite(text) or _ask_and_text(text))[1]
    if role in _INSTRUCTING:
        return text if len(text) > _LONGEST_INSTRUCTIONS or _states_facts(text) else ""
    return "" if role == "assistant" else text


def _ask_and_text(turn: str) -> tuple[str, str]:
    """Split a user's turn into what it asks and the documents that it carries, which may be none."""
    if len(turn) < _SHORTEST_MARKED or ("\n" not in turn and len(turn) < _LONGEST_PROBLEM):
        return turn, ""
    if _has_options(turn):
        return turn, ""
    parts = _BREAK.split(turn.strip())
    parts = parts if len(parts) > 1 else turn.strip().split("\n")
    asking = [at for at in (len(parts) - 1, len(parts) - 2, 0) if at >= 0 and _asks(parts[at])]
    at = next(iter(asking), 0 if len(parts[0]) <= _LONGEST_ASK and len(parts[0]) < len(turn) / 2 else None)
    ask = "" if at is None else parts[at]
    text = _without_code(
        turn.replace(ask, "", 1) if at == 0 else "".join(turn.rpartition(ask)[::2]) if ask else turn
    )
    if len(text) >= _LONGEST_PROBLEM or (ask and len(text) >= _SHORTEST_MARKED and _MARKED.search(text)):
        return ask, text
    # Whoever tells of their own case, in however many paragraphs, is still putting their question.
    is_document = len(text) >= _SHORTEST_DOCUMENT and not _OF_ONESELF.search(text[:_SHORTEST_DOCUMENT])
    return (ask, text) if ask and is_document else (turn, "")


def _has_options(turn: str) -> bool:
    return bool(_OPTIONS.search(turn[-_LONGEST_INSTRUCTIONS:]))


def _asks(part: str) -> bool:
    return len(part) <= _LONGEST_ASK and bool(_ASKS.search(part))


def _without_code(text: str) -> str:
    """Code is something to work on, and states no facts. JSON does."""
    for span in reversed(code_spans(text)):
        if not span.of(text).lstrip().startswith(("{", "[")):
            text = text[: span.start] + text[span.end :]
    return text.strip()


def _to_rewrite(turn: str) -> tuple[str, str] | None:
    """Split a request to translate, summarise or rework a text into the instruction and that text."""
    turn = turn.strip()
    if not (start := _BEFORE_TEXT.search(turn, 0, _LONGEST_ASK)) and "\n" not in turn:
        return None
    if _has_options(turn):
        return None
    before, _, after = turn.rpartition("\n")
    splits = [(turn[: start.start()], turn[start.end() :])] if start else []
    splits += [(after, before)] if before and len(after) <= _LONGEST_ASK else []
    chance, ask, text = max(
        ((request_kinds(ask).rewrite, ask, text) for ask, text in splits), default=(0, "", "")
    )
    # The text may be about anything, so the instruction is also read alone.
    is_rewrite = (chance + request_kinds(turn).rewrite) / 2 > _LIKELY
    return (ask, text) if is_rewrite and (text := _without_code(text)) else None


def _is_rewriter(prompt: Prompt) -> bool:
    """Whether the app has the model rework whatever the user sends."""
    first = prompt.turns[0] if prompt.turns else None
    if not (first and first.role in _INSTRUCTING and len(first.text) <= _LONGEST_ASK and prompt.request):
        return False
    return _asks_for_rewrites(first.text) and not (_asks(prompt.request) and _carries_its_text(first.text))


@lru_cache(maxsize=64)
def _asks_for_rewrites(instructions: str) -> bool:
    return request_kinds(instructions).rewrite >= _SURE


def _carries_its_text(instructions: str) -> bool:
    """As in "Use this text to answer: The library opens at nine"."""
    start = _BEFORE_TEXT.search(instructions)
    text = instructions[start.end() :] if start else ""
    kinds = sentence_kinds(text)
    return bool(text) and not is_instruction(text) and kinds.fact + kinds.example >= _SURE


@lru_cache(maxsize=64)
def _states_facts(instructions: str) -> bool:
    """Whether a system prompt says more than who the model is, how to behave and what day it is."""
    if (
        len(instructions) <= _LONGEST_ASK
        and _asks_for_rewrites(instructions)
        and _carries_its_text(instructions)
    ):
        return True
    text, facts = without_examples(instructions), []
    for sentence in (span.of(text) for span in sentences(text)):
        kinds, has_amount = sentence_kinds(sentence), _has_figure(sentence, ("amount", "time", "code"))
        if _PERSONA.match(sentence) or is_instruction(sentence) or kinds.advice > _LIKELY:
            continue
        if has_amount:
            return True
        facts += [sentence] if kinds.fact > _LIKELY and not _DIGIT.search(sentence) else []
    return len(facts) >= _FEWEST_FACTS or sum(map(len, facts)) >= _SHORTEST_FACTS


def _has_figure(text: str, kinds: tuple[str, ...]) -> bool:
    """A bare small number, as in "5 tips", counts the parts of the answer more often than anything else."""
    found = figures(text, terms(text)) if _DIGIT.search(text) else ()
    return any(
        one.kind in kinds and (one.kind != "amount" or one.unit or one.face > 20) and one.noun != "word"
        for one in found
    )


def _has_details(request: str) -> bool:
    """Whether it asks for a draft, and gives an amount, a date, a time or a code to go into it."""
    if len(request) > _LONGEST_PROBLEM or not _DIGIT.search(request) or re.search("[?？؟]\\W*\\Z", request):
        return False
    return request_kinds(request).open > _LIKELY and _has_figure(request, ("amount", "date", "time", "code"))


def _is_few_shot(prompt: Prompt) -> bool:
    """Whether it shows worked examples and then one more input. Questions and answers may be a document."""
    messages = tuple(Message(turn.role, turn.text) for turn in prompt.turns)
    layout = layout_of(messages)
    outputs = [example.output for example in layout.examples]
    are_labels = len(set(outputs)) < len(outputs) and max(map(len, outputs)) <= _LONGEST_LABEL
    return (len(outputs) > 1 and layout.is_open) or (are_labels and not _asks(prompt.request))
