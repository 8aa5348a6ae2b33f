"""Find the final answer of worked reasoning."""

import re
from collections.abc import Callable

from dubito.core.generation import Span
from dubito.text.claims import claim_spans
from dubito.text.content import sort_of_number
from dubito.text.markdown import bold_spans
from dubito.text.question import read_question
from dubito.text.sentences import sentences
from dubito.text.terms import terms

# A conclusion comes at the end, so no more than this is read.
_TAIL = 4000
_BOXED = re.compile(r"\\boxed\s?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\}){1,200}+)\}")
_LABEL = re.compile(
    r"(?im)(?:\bfinal answer(?: is\b|(?=[*_]*+[:：\n]))|^[#*_ ]{0,8}answer(?=[*_]*+:)"
    r"|^####(?= ?[-$]{0,2}\d[\d,.]*+\s*+\Z)|\bthe (?:correct |right )?answer is\b"
    r"|\bdie antwort (?:ist|lautet)\b|\bla réponse est\b|\bla respuesta es\b"
    r"|\bответ:|정답은|정답:|答案是|答案[:：]|答えは)[:：*_\s]*+"
)
_NUMBER = r"[-−]?[$€£]?[-−]?\d++(?:[.,/]\d++)*+%?"
_STEP = re.compile(r"[\d)] ?(?:[a-z%]{1,12} )?[-+*/x×÷] ?[$€£(]?\d[^=\n]{0,60}= ?(" + _NUMBER + ")")
_AMOUNT = re.compile(_NUMBER)
_FEWEST_STEPS = 2
# More than this after the last sum means that it was an aside in prose.
_LONGEST_AFTERWORD = 200
_MARKED = re.compile(r"(?im)\\boxed|\bfinal answer\b|^####|^[#*_ ]{0,8}step 2\b")
_FORMULA = re.compile(r"\\(?!text|[$%()\[\], ])|[\^√π]|\d[xyzin]\b")


def conclusion(text: str) -> Span | None:
    """Where a text states its result, or None for ordinary prose."""
    return _first_found(text, _boxed, _labelled, _computed)


def stressed_conclusion(text: str) -> Span | None:
    """The same for scorer 2, which takes a figure in bold for the result of a text with sums."""
    return _first_found(text, _boxed, _labelled, _in_bold, _computed)


def _first_found(text: str, *finders: Callable[[str], Span | None]) -> Span | None:
    offset = max(0, len(text) - _TAIL)
    found = next(filter(None, (find(text[offset:]) for find in finders)), None)
    return Span(offset + found.start, offset + found.end) if found else None


def is_worked(request: str, text: str) -> bool:
    """Whether the text only leads up to its conclusion. Facts that end in "the answer is" do not."""
    tail = text[-_TAIL:]
    if _MARKED.search(tail) or ("=" in tail and _STEP.search(tail)):
        return True
    question = read_question(request)
    return bool(question.options) or len(_numbers(request[-_TAIL:])) >= _FEWEST_STEPS


def calculates(sentence: str) -> bool:
    """Whether a sentence has an equation or a formula."""
    return "=" in sentence or _FORMULA.search(sentence) is not None


def is_arithmetic(request: str, text: str, result: Span) -> bool:
    """Whether reasoning works a number out, so that the figures on its way may be its own results."""
    tail = request[-_TAIL:]
    given = [term for term in terms(tail) if term.kind == "number" and sort_of_number(term) == "number"]
    return calculates(text[-_TAIL:]) or (len(given) >= _FEWEST_STEPS and bool(_numbers(result.of(text))))


def value_of(result: str, request: str) -> str | None:
    """The one number or formula that a conclusion comes to, as a key. None if it is words."""
    if _FORMULA.search(result):
        return re.sub(r"\\(?:left|right|[,;!])|[\s$]", "", result).replace("\\dfrac", "\\frac")
    numbers = _numbers(result)
    if len(numbers) > 1:  # "He walks 35 miles in 7 days" restates the question's 7.
        numbers -= _numbers(request[-_TAIL:])
    return numbers.pop() if len(numbers) == 1 else None


def _numbers(text: str) -> set[str]:
    return {term.key for term in terms(text) if term.kind == "number"}


def _boxed(text: str) -> Span | None:
    boxes = [box for box in _BOXED.finditer(text) if box[1].strip()]
    return Span(*boxes[-1].span(1)) if boxes else None


def _labelled(text: str) -> Span | None:
    for label in reversed(list(_LABEL.finditer(text))[-3:]):
        rest = text[label.end() :]
        if not (spans := sentences(rest)):
            continue
        answer = spans[0].of(rest).rstrip(".。*_ ")
        # An answer that comes first, with more claims after it, opens prose and concludes nothing.
        if answer and ("final" in label[0].lower() or not claim_spans(rest[spans[0].end :])):
            start = label.end() + spans[0].start
            return _result_in(text, Span(start, start + len(answer)))
    return None


def bold_figure(text: str) -> Span | None:
    """Where a text has its one figure in bold. Several are steps, or the answers to several questions."""
    figures = [span for span in bold_spans(text) if _AMOUNT.search(span.of(text))]
    return _result_in(text, figures[-1]) if len({span.of(text) for span in figures}) == 1 else None


def _in_bold(text: str) -> Span | None:
    """One that comes before the last sum is a step."""
    found = bold_figure(text) if (equals := text.rfind("=")) >= 0 else None
    return found if found and equals < found.start else None


def _result_in(text: str, answer: Span) -> Span:
    """Narrow "9 * 2 = $18" to its result."""
    equals = text.rfind("=", answer.start, answer.end)
    result = (
        _AMOUNT.search(text, equals, answer.end) if equals >= 0 and _STEP.search(answer.of(text)) else None
    )
    return Span(*result.span()) if result else answer


def last_sum(text: str) -> Span | None:
    """Where a text has the result of its last calculation."""
    found = _AMOUNT.search(text, equals) if (equals := text.rfind("=")) >= 0 else None
    return Span(*found.span()) if found else None


def _computed(text: str) -> Span | None:
    steps = list(_STEP.finditer(text)) if "=" in text else []
    if len(steps) < _FEWEST_STEPS or len(text) - steps[-1].end() > _LONGEST_AFTERWORD:
        return None
    # A closing sentence may restate the last result among other numbers, or take one more step in words.
    result = steps[-1]
    later = list(_AMOUNT.finditer(text, result.end()))
    restated = [amount for amount in later if amount[0].lstrip("$€£") == result[1].lstrip("$€£")]
    return Span(*(restated or later)[-1].span()) if later else Span(*result.span(1))
