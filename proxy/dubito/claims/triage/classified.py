"""Scorer 2's triage, by the learned classifiers. Where they are unsure, a sentence is a claim."""

import re

from msgspec import Struct

from dubito.claims.slots import is_jargon
from dubito.claims.statement import is_name
from dubito.claims.triage.request import Request, is_title, mentions
from dubito.core.checkpoints import lazy, with_checkpoints
from dubito.core.evidence import Claims, Context
from dubito.core.generation import Generation, Prompt, Span
from dubito.text.claims import declines, is_bare_answer, is_filler
from dubito.text.markdown import BlockKind, blocks
from dubito.text.sentences import sentences_of
from dubito.text.terms import terms
from dubito.text.triage import RequestKinds, SentenceKinds, request_kinds, sentence_kinds
from dubito.text.triage.features import READ_WHOLE

# `python -m training.triage.train DATA --measure` gives the errors at these probabilities.
_LIKELY = 0.5
_POSSIBLE = 0.2
_ENOUGH = 0.6
_CLEAR = 0.8
# A longer request holds a document, and the document may say anything.
_LONGEST_REQUEST_FOR_FICTION = 2000
_CLAUSE_BREAK = re.compile(r"[,;:.!?\n—–，、；：。！？।]| (?:-|and|but|because) ")
_SHORTEST_CLAUSE_BYTES = 12
_BOLD_LINE = re.compile(r"\*\*[^*]+\*\*")
_CLOSING_MARKS = ":：.。।!！?？"


class ClaimKinds(Struct, frozen=True):
    """What the classifiers make of the request, and of each claim."""

    request: RequestKinds
    has_name: bool
    """The request ends with a name in it."""
    facts: tuple[float, ...]
    """For each claim, the probability that it states a fact."""

    @property
    def closed(self) -> float:
        """How far the request asks for facts, as against ideas, a draft or any one of many: from 0 to 1."""
        return min(1, (self.request.question + self.request.account) / _ENOUGH)

    def weight_of(self, claim: int) -> float:
        """Return how far only one version of a claim can be right, from 0 to 1."""
        return self.closed * min(1, self.facts[claim] / _ENOUGH)


def claim_kinds(prompt: Prompt, answer: Generation, claims: Claims) -> ClaimKinds:
    """Classify the request and the claims."""
    said = (claims.statements.get(span) or span.of(answer.text) for span in with_checkpoints(claims.spans))
    end = prompt.request[-READ_WHOLE:]
    has_name = any(is_name(end, term) and not is_jargon(end[term.start : term.end]) for term in terms(end))
    return ClaimKinds(
        request_kinds(prompt.request), has_name, tuple(sentence_kinds(claim).fact for claim in said)
    )


class ClassifiedTriage:
    """An answer's sentences as the classifiers sort them. Only the text before a sentence bears on it."""

    def __init__(self, text: str, request: Request, context: Context | None) -> None:
        self._text, self._request, self._context = text, request, context
        self._is_strict = context is not None and context.is_strict
        self._sentences = {
            span: block.kind for block in with_checkpoints(blocks(text)) for span in sentences_of(text, block)
        }

    def claims(self) -> tuple[Span, ...]:
        claims = list[Span]()
        for span, block in with_checkpoints(self._sentences.items()):
            if self._is_claim(span, block, is_answered=bool(claims)):
                claims.append(span)
        # The one exception: "Of course." or "Please Please Me" is an answer if it is all there is.
        if not claims and len(self._sentences) == 1 and self._asked.open < _LIKELY:
            return tuple(span for span in self._sentences if is_bare_answer(span.of(self._text)))
        return tuple(claims)

    def beside_call(self, claims: tuple[Span, ...]) -> dict[Span, bool]:
        checked = set(filter(self._reports_a_fact, with_checkpoints(claims)))
        return {span: span in checked for span in self._sentences}

    def declines(self) -> bool:
        kinds = (sentence_kinds(span.of(self._text)) for span in with_checkpoints(self._sentences))
        return any(each.not_found == max(each) for each in kinds)

    def is_fiction(self) -> bool:
        request = self._request.prompt.request
        if self._is_strict or len(request) > _LONGEST_REQUEST_FOR_FICTION or self._asked.fiction < _LIKELY:
            return False
        parts = map(request_kinds, _clauses(request))
        return not any(part.question + part.account >= _CLEAR for part in parts)

    @lazy
    def _asked(self) -> RequestKinds:
        return request_kinds(self._request.prompt.request)

    def _is_claim(self, span: Span, block: BlockKind, is_answered: bool) -> bool:
        sentence = span.of(self._text)
        if not any(map(str.isalnum, sentence)):
            return False
        if block == "header_row":
            return self._heading_tells(span, has_names=False)
        if block == "row" or len(sentence) > READ_WHOLE:
            return True
        kinds = sentence_kinds(f"# {sentence}" if block == "heading" else sentence)
        if is_aside(sentence, kinds) or _pleads_ignorance(sentence):
            return self._aside_tells(span, kinds)
        if kinds.label < _LIKELY or (kinds.fact >= _POSSIBLE and block != "heading"):
            return True
        if block == "paragraph" and "`" in sentence:
            return True  # It says what a piece of code does, though it leads in to more.
        if sentence.rstrip("*_")[-1] not in _CLOSING_MARKS:
            # "Genre: jazz" only looks like a label, and so does a line in bold that answers a question.
            is_bold = block == "paragraph" and _BOLD_LINE.fullmatch(sentence)
            may_answer = not is_answered and self._asked.question >= _POSSIBLE
            if block != "heading" and (may_answer or not is_bold):
                return True
        return self._heading_tells(span, has_names=block == "item" or not is_title(sentence))

    def _aside_tells(self, span: Span, kinds: SentenceKinds) -> bool:
        """Whether an aside has a new figure or name. It may say what the sources lack in their own names."""
        sources = self._sources if kinds.not_found > kinds.courtesy else ""
        new = self._request.lacks_in_aside(self._text, span, self._is_strict)
        return any(term.kind == "number" or not mentions(sources, written) for term, written in new)

    def _heading_tells(self, span: Span, has_names: bool) -> bool:
        return any(has_names or term.kind == "number" for term, _ in self._request.lacks(self._text, span))

    @lazy
    def _sources(self) -> str:
        return "\n".join(self._context.passages).lower() if self._context else ""

    def _reports_a_fact(self, span: Span) -> bool:
        is_checkable = self._context is not None and sentence_kinds(span.of(self._text)).fact >= _POSSIBLE
        return is_checkable or self._request.is_exceeded_by(self._text, span)


def is_aside(sentence: str, kinds: SentenceKinds) -> bool:
    """Whether a sentence is worded as courtesy or a refusal, with no clause that states a fact."""
    if kinds.courtesy + kinds.not_found < _LIKELY or kinds.fact >= _POSSIBLE:
        return False
    return not any(sentence_kinds(f"{clause}.").fact >= _CLEAR for clause in _clauses(sentence))


def _pleads_ignorance(sentence: str) -> bool:
    """The classifier takes "I have no access to the costs of X" for a fact about X."""
    return "I " in sentence and declines(sentence) and is_filler(sentence)


def _clauses(text: str) -> list[str]:
    """Return the clauses that are long enough to classify, or none if the text is only one."""
    clauses = [clause for piece in _CLAUSE_BREAK.split(text) if (clause := piece.strip())]
    long = [clause for clause in clauses if len(clause.encode(errors="replace")) >= _SHORTEST_CLAUSE_BYTES]
    return long if len(clauses) > 1 else []
