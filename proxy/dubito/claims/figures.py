"""Check each figure of a claim: it is stated, derived, conflicting or absent."""

import re
from collections.abc import Sequence

from dubito.claims.arithmetic import Calculation, calculations, cues, is_derived
from dubito.claims.lookup import (
    ALL_OF_SUBJECT,
    DISTINCTIVE_DIGITS,
    LOOSE,
    SAME_SUBJECT,
    CheckedFigure,
    agrees,
    looked_up,
    subject_of,
)
from dubito.claims.source import Source, clauses_of
from dubito.text.figures import Figure
from dubito.text.question import read_question
from dubito.text.search import Sentence
from dubito.text.terms import Term
from dubito.text.words import NOT

_NEARBY = 6
_RECENT = 12
_CONSTANTS = frozenset({0, 1, 2, 3, 4, 5, 7, 12, 24, 30, 52, 60, 100, 360, 365, 1e3, 1e6, 1e9})
_OPERATOR = re.compile(r"(?i)(?:\b(?:multipl|divid)\w+ .*by|[*×/÷^]) ?\(?\Z")


class FigureChecker:
    """Checks an answer's claims in order, so that each may build on the figures of those before it."""

    def __init__(self, question: str, asked: Sequence[Figure]) -> None:
        """`asked` holds the question's figures."""
        self._question = question
        self._asked = asked
        self._earlier: list[Figure] = []
        self._computed: list[float] = []

    def check(
        self, text: str, found: Sequence[Term], read: Sequence[Figure], lead: Sequence[Term], source: Source
    ) -> list[CheckedFigure]:
        """Check the figures `read` of a claim. `lead` holds the words that say what the claim is about."""
        if not read:
            return []
        words = [term for term in (*found, *lead) if term.kind != "negation"]
        nearby = source.text.index.search(words, _NEARBY)
        shown = list(calculations(text, read))
        clauses = clauses_of(text, found, read)
        checked = []
        for figure, clause in zip(read, clauses, strict=True):
            beside = [one for one, other in zip(read, clauses, strict=True) if other.start == clause.start]
            subject = subject_of(figure, clause.keys, found, lead, source)
            one = _shown(figure, shown) or looked_up(figure, subject, beside, nearby, source)
            # "Not in 1914" agrees with "in 1912".
            is_negated = any(t.key == NOT and clause.start <= t.start < figure.span.start for t in found)
            if is_negated and one.is_doubted and not (one.entry and NOT in one.entry.sentence.keys):
                one = CheckedFigure(figure, "absent", sureness=min(one.sureness, LOOSE))
            checked.append(one)
        self._computed += [value for calculation in shown for value in calculation.values]
        for at, one in enumerate(checked):
            if one.status in ("absent", "conflicting") and one.correction is None:
                checked[at] = self._worked_out(one, checked, text, shown, nearby, source) or one
        self._earlier += [one.figure for one in checked if one.status in ("stated", "derived")]
        return checked

    def _worked_out(
        self,
        doubted: CheckedFigure,
        checked: Sequence[CheckedFigure],
        text: str,
        shown: Sequence[Calculation],
        nearby: Sequence[Sentence],
        source: Source,
    ) -> CheckedFigure | None:
        """Account for a figure that the context does not state, by the question, the answer or arithmetic."""
        figure, recent = doubted.figure, self._earlier[-_RECENT:][::-1]
        others = [one for one in checked if one is not doubted]
        is_operand = any(figure in calculation.operands for calculation in shown) or bool(
            _OPERATOR.search(text, max(0, figure.span.start - 80), figure.span.start)
            or text.startswith((" *", " ×", " /"), figure.span.end)
        )
        is_in_doubt = figure.kind != "amount" and not others and read_question(self._question).polar
        is_asked = not is_in_doubt and any(agrees(figure, one) for one in self._asked)
        # "A $30 order ships for $5" takes its $30 from the question. "It opened in 1912" may echo a slip.
        if is_asked and (doubted.status == "absent" or any(one.figure.kind == "amount" for one in others)):
            return CheckedFigure(figure, "stated", is_reworded=True)
        is_computed = (
            figure.digits > 1 and Calculation((), self._computed[-_RECENT:], figure, True, False).holds
        )
        is_known = any(agrees(figure, one) for one in self._earlier[-4 * _RECENT :])
        if (
            (is_known and (doubted.status == "absent" or is_operand or figure.digits > DISTINCTIVE_DIGITS))
            or (is_operand and figure.face in _CONSTANTS)
            or is_computed
        ):
            return CheckedFigure(figure, "derived")
        sound = (o for o in others if o.status != "absent" or o.sureness < 1 or o.figure in self._asked)
        own = [*(one.figure for one in sound), *self._asked]
        own += [one.figure for one in others if any(agrees(one.figure, asked) for asked in self._asked)]
        if doubted.is_elsewhere and not own:  # Another subject's figure is the likelier source than a sum.
            return None
        cued = cues(f"{text} {self._question}")
        if own:  # "Three tickets cost $36" needs no word to say so.
            cued.add("product")
        if doubted.entry and doubted.sureness >= SAME_SUBJECT:
            # Where the context gives the total itself, another total is no derivation.
            if "total" in doubted.entry.label:
                cued -= {"sum", "product"}
            is_settled = figure.kind == "amount" or doubted.sureness > ALL_OF_SUBJECT
            if is_settled and not cued and not figure.period:
                return None
        if doubted.entry and figure.kind in ("date", "time"):
            # A term or a duration stands beside its start, and seldom shares a word with the claim.
            nearby = list(dict.fromkeys((*nearby[:1], *source.beside(doubted.entry.sentence), *nearby)))
        entries = [source.entries(sentence) for sentence in nearby]
        close, wide = ([entry.figure for row in entries[:count] for entry in row] for count in (2, _NEARBY))
        columns = {entry.label: source.column(entry) for row in entries[:3] for entry in row if entry.label}
        pools = [list(dict.fromkeys(pool)) for pool in (own + recent[:4], own + close, own + recent + wide)]
        if is_derived(figure, pools, list(columns.values()), cued):
            return CheckedFigure(figure, "derived")
        return None


def _shown(figure: Figure, shown: Sequence[Calculation]) -> CheckedFigure | None:
    """Check a figure that follows an equals sign."""
    for calculation in shown:
        if calculation.result is figure and calculation.holds:
            return CheckedFigure(figure, "derived")
        if calculation.result is figure and calculation.is_whole:
            results = (value * factor for value in calculation.values for factor in (1, figure.face_of(1)))
            return CheckedFigure(
                figure, "conflicting", correction=min(results, key=lambda v: abs(v - figure.face))
            )
    return None
