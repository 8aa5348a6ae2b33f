"""Find the sentences of a text that bear on a claim."""

import heapq
import math
from collections import defaultdict

from dubito.core.generation import Span
from dubito.text.sentences import sentences
from dubito.text.terms import terms

# A query looks at this many sentences at most, found through its rarest terms. That bounds its cost.
_MOST_CANDIDATES = 64
_MOST_QUERY_TERMS = 32


class SentenceIndex:
    def __init__(self, text: str) -> None:
        self._spans: list[Span] = []
        self._keys: list[frozenset[str]] = []
        self._postings: dict[str, list[int]] = defaultdict(list)
        seen: set[str] = set()
        for span in sentences(text):
            sentence = span.of(text)
            if sentence in seen:
                continue
            seen.add(sentence)
            keys = _keys(sentence)
            for key in keys:
                self._postings[key].append(len(self._spans))
            self._spans.append(span)
            self._keys.append(keys)

    def relevant(self, query: str, limit: int) -> list[Span]:
        """Up to `limit` distinct sentences that share terms with the query, best first."""
        shared = sorted((len(self._postings[key]), key) for key in _keys(query) if key in self._postings)
        rarity = {key: math.log(1 + len(self._spans) / count) for count, key in shared[:_MOST_QUERY_TERMS]}
        candidates: set[int] = set()
        for key in rarity:
            candidates.update(self._postings[key][: _MOST_CANDIDATES - len(candidates)])
        wanted = frozenset(rarity)

        def rank(n: int) -> tuple[float, int, int]:
            return -math.fsum(map(rarity.__getitem__, self._keys[n] & wanted)), len(self._keys[n]), n

        return [self._spans[n] for n in heapq.nsmallest(limit, candidates, key=rank)]


def _keys(text: str) -> frozenset[str]:
    # A sentence that denies a claim bears on it as much as one that repeats it.
    found = terms(text)
    return frozenset(term.key for term in found if term.kind != "negation" or len(found) == 1)
