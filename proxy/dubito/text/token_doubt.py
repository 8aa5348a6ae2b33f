"""How likely the model was to state another fact, as against the same fact in other words."""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter

from dubito.core.checkpoints import with_checkpoints
from dubito.core.evidence import TokenDoubt
from dubito.core.generation import Span, Token
from dubito.text.content import opposites_of
from dubito.text.language import language_of
from dubito.text.question import read_question
from dubito.text.terms import Term, keys_of, terms
from dubito.text.wordlists.languages import Language
from dubito.text.words import TOKEN, YES, Word, look_up, plain

_BARE_TERMS = 3
# A clause that adds no more words than this to the question has no room for mere wording.
_FEW_WORDS = 2
_CLAUSE_END = re.compile(r"[,;:(—]")
# Shorter pieces begin too many words to be taken for the start of one.
_PREFIX = 3
_LEAST_CHANCE = 1e-300
_NO_DOUBT = TokenDoubt(0.0)


def token_doubt(
    text: str, claim: Span, tokens: Sequence[Token], question: str, labels: Sequence[str] = ()
) -> TokenDoubt | None:
    """Measure a claim's words against the alternatives that change a fact. None if tokens are missing.

    `tokens` are those of all the text. Nothing after the claim is read.
    """
    parsed = read_question(question)
    asked = parsed.given - parsed.options.keys() - {key for label in labels for key in keys_of(label)}
    return _Claim(text, claim, asked).doubt(tokens)


class _Claim:
    """One claim, and which alternatives to its tokens would change what it says."""

    def __init__(self, text: str, span: Span, asked: frozenset[str]) -> None:
        own = span.of(text)
        found = [Term(t.key, span.start + t.start, span.start + t.end, t.kind) for t in terms(own)]
        self._text = text
        self._new = [term for term in found if term.key not in asked] or found
        self._is_bare = max(len(found), len(own.split()) - 1) <= _BARE_TERMS
        self._point = self._new if self._is_bare else _point_of(text, found, self._new)
        self._language = language_of(map(plain, TOKEN.findall(own)))
        # To go on with one of these is to say the same in another order.
        self._said = {term.key for term in found}
        # A bare answer may be picked from the question's words, so those are rivals then.
        if not (self._is_bare and self._said <= asked):
            self._said |= asked
        self._start = span.start
        self._name_starts = {term.start for term in found if term.kind == "name"}

    def doubt(self, tokens: Sequence[Token]) -> TokenDoubt | None:
        """Names and numbers must all hold, so they add up. Of plain words only the weakest counts."""
        of_facts: dict[int, float] = {}
        of_words, weakest = 0.0, _NO_DOUBT
        plain_point = () if any(map(self._is_fact, self._point)) else self._point
        for term in with_checkpoints(self._new):
            if (indexes := _covering(term, tokens)) is None:
                return None
            is_fact = self._is_fact(term)
            own = {at: self._weigh(tokens[at], term, is_fact or term in plain_point) for at in indexes}
            if is_fact:
                of_facts |= {at: one.nll for at, one in own.items()}
            else:
                of_words = max(of_words, sum(one.nll for one in own.values()))
            weakest = max(weakest, *own.values(), key=attrgetter("nll"))
        return TokenDoubt(sum(of_facts.values()) + of_words, weakest.weakest, weakest.rival)

    def _is_fact(self, term: Term) -> bool:
        """A long claim's first word has a capital whatever it is, so it is a name only as part of one."""
        if term.kind == "name" and term.start == self._start and term not in self._point:
            return term.end + 1 in self._name_starts
        return term.kind != "word" or term.key == YES

    def _weigh(self, token: Token, term: Term, is_open: bool) -> TokenDoubt:
        """The NLL of a token among those that would state something else. Other wording is left out.

        `is_open` says that any other value would be a rival, so that what the server did not list is one too.
        """
        if not (is_open or self._may_be_denied(token, term)):
            return _NO_DOUBT
        written = self._text[token.start : token.end].strip()
        own, listed, rivals, lowered = math.exp(token.logprob), 0.0, [], written.lower()
        for other in token.alternatives:
            if other.logprob == token.logprob and (other.token.strip() == written or not written.isascii()):
                continue  # It is the token itself, which a server may misspell if it splits a character.
            listed += (chance := math.exp(min(0, other.logprob)))
            if other.token.strip().lower() == lowered:
                own += chance
            elif self._is_rival(other.token, token, term, is_open):
                rivals.append((chance, other.token))
        unlisted = max(0.0, -math.expm1(token.logprob) - listed) if is_open else 0.0
        odds = (sum(chance for chance, _ in rivals) + unlisted) / max(own, _LEAST_CHANCE)
        rival = (self._text[term.start : token.start] + max(rivals)[1]).strip() if rivals else None
        return TokenDoubt(math.log1p(odds), Span(term.start, term.end), rival)

    def _may_be_denied(self, token: Token, term: Term) -> bool:
        """A quick test that most plain words fail: only a negation or an opposite is a rival of one."""
        opposites, language = opposites_of(term.key), self._language
        for other in token.alternatives:
            found = _word_in(other.token, language)
            if found and (found[1].role == "negation" or found[1].key in opposites):
                return True
        return False

    def _is_rival(self, other: str, token: Token, term: Term, is_open: bool) -> bool:
        if token.start > term.start:  # Within a word or a number, any other piece spells another.
            return is_open
        if not (found := _word_in(other, self._language)):
            return False
        written, word = found
        if not (is_open or word.role == "negation" or word.key in opposites_of(term.key)):
            return False
        if term.key in (word.key, str(word.value)):
            return False
        if not is_open or term.end - term.start == 1 == len(written):  # Among options, "a" is no article.
            return True
        if word.role == "digits" and self._text[term.start].isdigit():
            return True
        if word.role == "function" or word.key in self._said:
            return False
        if len(word.key) >= _PREFIX and any(key.startswith(word.key) for key in self._said):
            return False
        # In a sentence, a plain word in the place of a name or a number leads up to it: "about", "actor".
        is_new_word = other[:1].isspace() and word.role == "word"
        return self._is_bare or term.kind in ("word", "negation") or not is_new_word


@lru_cache(maxsize=8192)
def _word_in(token: str, language: Language) -> tuple[str, Word] | None:
    return (found[0], look_up(found[0], language)) if (found := TOKEN.search(token)) else None


def _point_of(text: str, found: Sequence[Term], new: Sequence[Term]) -> Sequence[Term]:
    """The few words that the claim, or else its first clause, adds to the question. None if they are many."""
    if len(new) <= _FEW_WORDS:
        return new
    end = _CLAUSE_END.search(text, found[0].end, found[-1].end)
    clause = [term for term in found if end and term.end <= end.start()]
    added = [term for term in new if end and term.end <= end.start()]
    return added if len(added) <= min(_FEW_WORDS, len(clause) - 1) else ()


def _covering(term: Term, tokens: Sequence[Token]) -> range | None:
    """The indexes of the tokens that spell the term, or None if any is missing."""
    reached = term.start
    first = index = bisect_right(tokens, reached, key=attrgetter("end"))
    while index < len(tokens) and tokens[index].start < term.end and tokens[index].start <= reached:
        reached = tokens[index].end
        index += 1
    return range(first, index) if reached >= term.end else None
