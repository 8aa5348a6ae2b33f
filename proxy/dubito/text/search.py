"""Find the sentences of a text that bear on a claim."""

import math
from collections import defaultdict
from itertools import islice

from dubito.core.generation import Span
from dubito.text.sentences import sentences
from dubito.text.terms import terms

# A query ranks this many sentences at most, found through its rarest terms. That bounds its cost.
_MOST_CANDIDATES = 32
_MOST_SCANNED = 512
_MOST_QUERY_TERMS = 32


class SentenceIndex:
    def __init__(self, text: str) -> None:
        self._spans: list[Span] = []
        self._keys: list[frozenset[str]] = []
        self._holders: dict[str, set[int]] = defaultdict(set)
        seen: set[str] = set()
        for span in sentences(text):
            sentence = span.of(text)
            if sentence in seen:
                continue
            seen.add(sentence)
            keys = _keys(sentence)
            for key in keys:
                self._holders[key].add(len(self._spans))
            self._spans.append(span)
            self._keys.append(keys)

    def relevant(self, query: str, limit: int) -> list[Span]:
        """Up to `limit` distinct sentences that share terms with the query, best first."""
        shared = sorted((len(self._holders[key]), key) for key in _keys(query) if key in self._holders)
        rarity = {key: math.log(1 + len(self._spans) / count) for count, key in shared[:_MOST_QUERY_TERMS]}
        wanted = frozenset(rarity)
        matches = {n: self._keys[n] & wanted for n in self._candidates(list(rarity))}

        def rank(n: int) -> tuple[float, int, int]:
            return -math.fsum(map(rarity.__getitem__, matches[n])), len(self._keys[n]), n

        best: list[Span] = []
        while matches and len(best) < limit:
            chosen = min(matches, key=rank)
            best.append(self._spans[chosen])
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


def _keys(text: str) -> frozenset[str]:
    # A sentence that denies a claim bears on it as much as one that repeats it.
    found = terms(text)
    return frozenset(term.key for term in found if term.kind != "negation" or len(found) == 1)
