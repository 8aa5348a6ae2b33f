"""Find the sentences of a text that bear on a claim."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, KeysView, Sequence
from itertools import islice

from msgspec import Struct

from dubito.core.checkpoints import checkpoint
from dubito.core.generation import Span
from dubito.text.sentences import sentences
from dubito.text.terms import Term, terms

# A query ranks this many sentences at most, found through its rarest terms. That bounds its cost.
_MOST_CANDIDATES = 32
_MOST_SCANNED = 512
_MOST_QUERY_TERMS = 32
# Logs and transcripts may have no full stops at all, and whatever is found gets read once per query.
_LONGEST_SENTENCE = 600


class Sentence(Struct, frozen=True, gc=False):
    """A sentence of an indexed text, with its terms."""

    span: Span
    text: str
    terms: tuple[Term, ...]
    """Their offsets are in the sentence's own text."""
    keys: frozenset[str]


class SentenceIndex:
    """An inverted index of a text's distinct sentences, by their terms."""

    def __init__(self, text: str, spans: Iterable[Span] | None = None) -> None:
        """`spans` are the sentences, if the text is cut already."""
        self.sentences: list[Sentence] = []
        self._holders: dict[str, set[int]] = defaultdict(set)
        seen: set[str] = set()
        for span in _pieces(text) if spans is None else spans:
            written = span.of(text)
            if written in seen:
                continue
            seen.add(written)
            found = terms(written)
            sentence = Sentence(span, written, found, frozenset(term.key for term in found))
            for key in sentence.keys:
                self._holders[key].add(len(self.sentences))
            self.sentences.append(sentence)

    @property
    def keys(self) -> KeysView[str]:
        return self._holders.keys()

    def rarity(self, key: str) -> float:
        """Return a key's inverse document frequency. One that the text lacks counts as the rarest."""
        return math.log(1 + len(self.sentences) / len(self._holders.get(key) or (0,)))

    def search(self, query: Sequence[Term], limit: int) -> list[Sentence]:
        """Up to `limit` distinct sentences that share terms with the query, best first."""
        checkpoint()
        shared = sorted((len(self._holders[key]), key) for key in _keys(query) if key in self._holders)
        rarity = {key: self.rarity(key) for _, key in shared[:_MOST_QUERY_TERMS]}
        wanted = frozenset(rarity)
        matches = {n: self.sentences[n].keys & wanted for n in self._candidates(list(rarity))}

        def rank(n: int) -> tuple[float, int, int]:
            return -math.fsum(map(rarity.__getitem__, matches[n])), len(self.sentences[n].keys), n

        best: list[Sentence] = []
        while matches and len(best) < limit:
            chosen = min(matches, key=rank)
            best.append(self.sentences[chosen])
            # A claim may join several sentences, so the next one is judged mostly by what is still missing.
            for key in matches.pop(chosen):
                rarity[key] /= 4
        return best

    def _candidates(self, rarest_first: list[str]) -> set[int]:
        found: set[int] = set()
        if rarest_first and len(holders := self._holders[rarest_first[0]]) > _MOST_CANDIDATES:
            # Even the rarest term is common, so look for sentences in which the terms meet.
            meeting = set(islice(holders, _MOST_SCANNED))
            for key in rarest_first[1:]:
                meeting = meeting & self._holders[key] or meeting
            found.update(islice(meeting, _MOST_CANDIDATES))
        for key in rarest_first:
            found.update(islice(self._holders[key], _MOST_CANDIDATES - len(found)))
        return found


def _pieces(text: str) -> Iterator[Span]:
    for span in sentences(text):
        start = span.start
        while span.end - start > _LONGEST_SENTENCE:
            end = start + _LONGEST_SENTENCE
            space = text.rfind(" ", start + _LONGEST_SENTENCE // 2, end)
            yield Span(start, end if space < 0 else space)
            start = end if space < 0 else space + 1
        yield Span(start, span.end)


def _keys(query: Sequence[Term]) -> set[str]:
    # A sentence that denies a claim bears on it as much as one that repeats it.
    return {term.key for term in query if term.kind != "negation" or len(query) == 1}
