"""What the rules find for each claim of an answer: in its words, its figures and its citations."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from dubito.claims.figures import FigureChecker
from dubito.claims.lookup import LOOKS_BACK, CheckedFigure
from dubito.claims.matching import ClaimMatch, compare
from dubito.claims.reference import Reference, bearing_on
from dubito.claims.source import Source, source_of
from dubito.claims.statement import Statement, may_be_german, read_statement
from dubito.core.checkpoints import checkpoint, with_checkpoints
from dubito.core.evidence import Claims
from dubito.core.generation import Span
from dubito.core.judging import Pair
from dubito.text.figures import figures, unmarked
from dubito.text.instructions import reports_an_act
from dubito.text.language import is_english
from dubito.text.question import asked_in, read_question
from dubito.text.search import Sentence
from dubito.text.spelling import stem
from dubito.text.statements import pieces
from dubito.text.stemming import UNKNOWN, language_code, stemmed
from dubito.text.terms import Term, keys_of, terms
from dubito.text.wordlists.forms import OUTCOMES, WORKING_WORDS
from dubito.text.words import NOT

Readability = Literal["english", "other", "unreadable", "not_the_contexts"]

_LONGEST_READ = 2000
_LOOK_BACK = 600
_SHORT_CLAIM = 5
_CITED = re.compile(
    r"(?i)\[\^?(?:(?:passage|source|doc(?:ument)?) ?)?(\d{1,2}(?:, ?\d{1,2})*+)\]"
    r"|\b(?:passage|source|document)s? #?(\d{1,2}(?:(?:, and|,| and| &) \d{1,2})*+)\b"
)
# A citation is wrong if its passage has less than half of what another has, and that other most of the claim.
_MOST_OF_CLAIM = 0.7
# "**Opening Hours:** Closed" has a title, whose capitals make no names, and "Review 3:" a serial number.
_LABEL = re.compile(r"(?:\*\*[^*]{1,60}(?::\*\*|\*\*:)|[^:,.\d]{1,40}:)(?: +\w|\s*\Z)")
_SERIAL = re.compile(r"\W*[A-Z][a-z]+ #?(\d\d?)\**(?::(?!\d)| [-–] )")
_HEADING = re.compile(r"(?m)^(#.{1,80}|[\d. ]*\*\*.{1,80}\*\*:?)\n\s*+(?:[-*•] .*\n\s*+)*+[-*•] +\Z")
_CONTRAST = re.compile(r"[,;] (?:but|while|whereas)\b")
_ROW_NUMBER = re.compile(r"#?\**\d{1,3}\.?\**(?= *\|)")
_METHOD = re.compile(
    r"(?i)\b(?:divid|multipl[yi]|subtract)(?:e|ing|ed|s)?\b.*\b(?:by|from)\b|\bto (?:calculate|compute)\b"
    r"|\bformula (?:for|is)\b"
    r"|\b(?:we|let['’]s|i)(?: \w+){0,4} (?:calculate|compute|determine|(?:need|have) to \w+ (?:the|at))\b"
    r"|\b(?:is|are|be) (?:calculated|computed)\b.*\b(?:add|sum|tak|divid|follows|as)|[a-z)] = [(\[]*[a-z]"
)
_CALCULATION = re.compile(
    r"(?i)\b(?:calculat|comput|ratio|margin|average|growth|change|percent|total|how m(?:uch|any)|round)"
)
_OUTCOMES = {
    stem(word): (group, sense) for group in OUTCOMES for sense in group.split(",") for word in sense.split()
}
_WORKING = frozenset(map(stem, WORKING_WORDS))


class Figured(Struct, frozen=True):
    """A checked figure, placed in the answer, with the statement that it was checked against."""

    checked: CheckedFigure
    span: Span
    quote: str | None


class Finding(Struct, frozen=True):
    """What the rules find for one claim."""

    source: Source
    match: ClaimMatch
    """Of its words, without its figures."""
    figures: Sequence[Figured]
    unknown: Sequence[Span]
    """Its words that neither the context nor the question has."""
    is_new: bool
    """The context has nothing of what it adds to the question."""
    is_verbatim: bool
    """It is a whole statement of the context, term for term."""
    is_denied: bool
    """A statement says little else than the claim does, but for a negation, an opposite or another name."""
    is_method: bool
    """It says how the answer works out what it was asked to, which no context need say."""
    language: Readability
    outcome: Span | None
    """Its word for how something ended, if the context has the opposite."""
    row_number: Span | None
    miscited: tuple[Span, int] | None
    """A citation of a passage that lacks the claim, and the number of one that has it."""


def findings(answer: str, claims: Claims, reference: Reference) -> list[Finding]:
    """Return the findings for each claim. None of them depends on the text after its claim."""
    return reference.once((Finding, answer, claims.spans), lambda: list(_findings(answer, claims, reference)))


def _findings(answer: str, claims: Claims, reference: Reference) -> Iterator[Finding]:
    request, language = reference.request, source_of(reference).language
    question = stemmed(unmarked(asked_in(request) or request[-_LOOK_BACK:])[0], language)
    asked, topic = read_question(request).given | keys_of(question), terms(question)
    # Of a request that carries a document, only the last paragraph is the user's own.
    given = request[-_LOOK_BACK:].rpartition("\n\n")[2] if len(request) > _LOOK_BACK else request
    given = question if request in reference.passages else unmarked(given)[0]
    checker = FigureChecker(question, figures(given, terms(given)))
    before: Sequence[Term] = topic
    is_calculating = bool(_CALCULATION.search(f"{question} {given}"))
    for at, span in enumerate(claims.spans):
        checkpoint()
        restated = claims.statements.get(span)
        written = restated or span.of(answer)
        is_act = reports_an_act(written)
        source = source_of(reference, only_facts=is_act)
        claim = _statement(answer, span, frozenset(asked), restated, language)
        text, places = unmarked(claim.text[:_LONGEST_READ])
        found = terms(text)
        read = figures(text, found)
        is_short = len(found) - len(read) < _SHORT_CLAIM
        lead = (*_header(answer, span), *(before if (is_short and at == 0) or LOOKS_BACK.match(text) else ()))
        checked = checker.check(text, found, read, lead, source)
        parts = [Span(places[f.span.start], places[f.span.end - 1] + 1) for f in read]
        sentences = bearing_on(claim, reference.question, source.text, is_reply=at == 0)
        sentences = sentences or [one.entry.sentence for one in checked if one.entry][:1]
        words = _without_figures(claim, parts, checked)
        match = reference.as_reply(claim, _match(words, claim, written, sentences, source), source.text)
        lacking = [term for term in words.new if not source.text.has(term)]
        is_title = written.rstrip("*_ ").endswith(":")
        is_sourced = any(one.entry or one.status == "derived" for one in checked)
        is_calculating |= any(one.status == "derived" for one in checked)
        yield Finding(
            source=source,
            match=match,
            figures=[
                Figured(one, claim.place(part), source.quote(one.entry.sentence) if one.entry else None)
                for one, part in zip(checked, parts, strict=True)
            ],
            unknown=[claim.place(term) for term in words.new if term.key not in asked and term in lacking],
            is_new=match.absent > 0 and len(lacking) == len(words.new) and not (is_sourced or is_title),
            is_verbatim=bool(sentences) and _is_verbatim(text, sentences[0]),
            is_denied=bool(sentences) and _is_denied(match, claim, sentences[0], lacking),
            is_method=is_calculating and not match.missing and bool(_METHOD.search(text)),
            language=_language(written, answer[max(0, span.end - _LOOK_BACK) : span.end], source),
            outcome=_opposed(claim, sentences),
            row_number=_row_number(answer, span),
            miscited=None if restated else _miscited(answer, claim, match.quote, reference, source),
        )
        before = [term for term in found if term.kind != "number"][:_SHORT_CLAIM] or before


def _statement(
    answer: str, span: Span, asked: frozenset[str], restated: str | None, language: str
) -> Statement:
    """Read a claim with its words stemmed, and without the number of its row in a table."""
    text = stemmed(restated or span.of(answer), language)
    serial = _SERIAL.match(text)
    marks = [Span(*mark.span()) for mark in _CITED.finditer(text)] + (
        [Span(*serial.span(1))] if serial else []
    )
    if not restated and (row := _row_number(answer, span)):
        marks.append(Span(0, row.end - span.start))
    text = rest if re.search(r"\w", rest := _blanked(text, marks)) else text
    if (label := _LABEL.match(text)) and len(lowered := label[0].lower()) == label.end():
        text = lowered + text[label.end() :]
    if restated:
        return read_statement(answer, span, asked, text)
    return replace(read_statement(text, Span(0, len(text)), asked), span=span)


def _table(answer: str, span: Span) -> list[str]:
    """The lines of the table that a claim is a row of, down to that row."""
    start = answer.rfind("\n", 0, span.start) + 1
    rows = answer[max(0, start - _LONGEST_READ) : span.end].split("\n")[::-1]
    return rows[: next((at for at, row in enumerate(rows) if "|" not in row), len(rows))][::-1]


def _row_number(answer: str, span: Span) -> Span | None:
    """A row's first cell, if it counts the rows: it is 1, or one more than the cell above."""
    if not (found := _ROW_NUMBER.match(answer, span.start, span.end)):
        return None
    cells = [row.strip("| *#").partition("|")[0].strip(" *.") for row in _table(answer, span)[-2:]]
    above = int(cells[0]) if len(cells) == 2 and cells[0].isdecimal() and len(cells[0]) < 4 else 0
    return Span(*found.span()) if cells[-1:] == [str(above + 1)] else None


def _header(answer: str, span: Span) -> Sequence[Term]:
    """The header of a claim's table, or the heading of its list."""
    if len(rows := _table(answer, span)) > 2:
        return terms(rows[0])
    heading = _HEADING.search(answer, max(0, span.start - _LOOK_BACK), span.start)
    return terms(heading[1]) if heading else ()


def _blanked(text: str, parts: Sequence[Span]) -> str:
    for part in parts:
        text = text[: part.start] + " " * (part.end - part.start) + text[part.end :]
    return text


def _without_figures(claim: Statement, parts: Sequence[Span], checked: Sequence[CheckedFigure]) -> Statement:
    """What is left of a claim without its figures, and without the words that work one out."""
    is_worked = any(one.status == "derived" or one.is_reworded for one in checked)
    dropped = [*parts, *(Span(t.start, t.end) for t in claim.terms if is_worked and t.key in _WORKING)]

    def kept(found: Sequence[Term]) -> tuple[Term, ...]:
        return tuple(
            t for t in found if not any(part.start < t.end and t.start < part.end for part in dropped)
        )

    return replace(
        claim,
        text=_blanked(claim.text, dropped),
        terms=kept(claim.terms),
        new=kept(claim.new),
        specifics=tuple(term for term in kept(claim.specifics) if term.kind != "number"),
    )


def _match(
    words: Statement, claim: Statement, written: str, sentences: Sequence[Sentence], source: Source
) -> ClaimMatch:
    (match,) = compare("", [(words, source.text, sentences)])
    if claim.new and not words.new:  # It has said nothing but its figures.
        match = replace(match, by_words=replace(match.by_words, entailment=1.0), scattered=0.0)
    if sentences:
        premise = " ".join(source.quote(one) for one in sorted(sentences[:2], key=lambda one: one.span))
        pair = Pair("", premise, claim.hypothesis if source.language == "en" else written)
        match = replace(match, quote=source.quote(sentences[0]), pair=None if claim.is_bare else pair)
    return match


def _is_denied(match: ClaimMatch, claim: Statement, quote: Sentence, lacking: Sequence[Term]) -> bool:
    """A long sentence has room for other names, and for a negation of something else."""
    is_short = len(quote.keys) <= 2 * len(claim.terms) + 2
    if not match.conflicts or (match.rival is None and _CONTRAST.search(quote.text)):
        return False
    if match.rival is None or match.rival.sort != "name":
        return is_short or (match.rival is None and ": " in quote.text)
    if may_be_german(claim.text):
        return False  # Another noun may be a synonym.
    name = match.rival.of
    is_all_that_differs = all(name.start <= claim.place(term).start < name.end for term in lacking)
    is_name = claim.is_bare or any(name.start <= claim.place(t).start < name.end for t in claim.specifics)
    has_figures = any(term.kind == "number" for term in claim.terms)
    return (is_short or claim.is_bare) and is_all_that_differs and (is_name or not has_figures)


def _is_verbatim(text: str, sentence: Sentence) -> bool:
    """One that opens with a pronoun may be about something else there."""
    ours, theirs = (re.findall(r"[^\s.,;:!\"'“”*]+", one.lower()) for one in (text, sentence.text))
    return (
        ours == theirs
        and len(ours) > 2
        and ours[0] not in ("it", "he", "she", "they", "this", "its", "his", "her")
    )


def _language(claim: str, recent: str, source: Source) -> Readability:
    """`recent` is the claim with some text before it, as a few words show no language."""
    code, keys = language_code(recent), terms(stemmed(claim, source.language))
    words = [term for term in keys if term.kind == "word"]
    if source.is_surely_english and code == UNKNOWN and claim.isascii() and len(keys) < _SHORT_CLAIM:
        return "english"  # A few rare words, such as a dish's name.
    # A short text may not show which language it is in, so shared words count for more.
    is_translated = (code == "en") != (source.language == "en") or UNKNOWN != code != source.language
    if is_translated and 2 * sum(term.key not in source.text.index.keys for term in words) > len(words):
        return "not_the_contexts"
    if source.language == UNKNOWN:
        return "english" if code == "en" and words else "unreadable"
    if source.language == "en" and not source.is_surely_english and code != "en" and not is_english(claim):
        # A menu has foreign words in an English setting. Those that the context has hide no negation.
        is_echo = all(term.key in source.text.index.keys for term in keys)
        return "unreadable" if code == UNKNOWN and not is_echo else "other"
    return "english" if source.language == "en" else "other"


def _opposed(claim: Statement, sentences: Sequence[Sentence]) -> Span | None:
    """Find "succeeded" where the statement that bears most on the claim has only "failed"."""
    if not sentences or NOT in sentences[0].keys or any(term.key == NOT for term in claim.terms):
        return None
    theirs, every = (
        {_OUTCOMES.get(key) for one in some for key in one.keys} for some in (sentences[:1], sentences)
    )
    ours = {_OUTCOMES.get(term.key) for term in claim.terms}
    for term in claim.terms:
        sense = _OUTCOMES.get(term.key)
        if sense and sense not in every and any(other and other[0] == sense[0] for other in theirs - ours):
            return claim.place(term)
    return None


def _miscited(
    answer: str, claim: Statement, quote: str, reference: Reference, source: Source
) -> tuple[Span, int] | None:
    marks = list(_CITED.finditer(claim.span.of(answer)))
    keys = {term.key for term in claim.terms if term.kind != "negation"}
    if not marks or len(keys) < 2 or any(term.key == NOT for term in claim.terms):
        return None

    def index() -> dict[int, set[str]]:
        is_prompt = reference.passages == reference.prompt.sources
        texts = source_of(reference).documents(by_order=not is_prompt)
        return {number: _keys_in(text, source.language) for number, text in texts.items()}

    documents = reference.once("documents", index)
    cited = {int(number) for mark in marks for number in re.findall(r"\d+", mark[1] or mark[2])}
    # A document may have footnotes of its own, which the claim has copied.
    if len(documents) < 2 or any(mark[0] in quote[1:] for mark in marks):
        return None
    # Words that every passage has cannot tell which one is meant.
    telling = {key for key in keys if 0 < sum(key in held for held in documents.values()) < len(documents)}
    best = max(documents, key=lambda number: len(keys & documents[number]))
    in_cited = telling & set().union(*(documents.get(number, ()) for number in cited))
    is_elsewhere = len(keys & documents[best]) >= _MOST_OF_CLAIM * len(keys)
    if is_elsewhere and len(telling & documents[best]) > max(1, 3 * len(in_cited)):
        return Span(claim.span.start + marks[0].start(), claim.span.start + marks[-1].end()), best
    return None


def _keys_in(text: str, language: str) -> set[str]:
    parts = with_checkpoints(pieces(text, _LONGEST_READ))
    return {key for part in parts for key in keys_of(stemmed(part.of(text), language))}
