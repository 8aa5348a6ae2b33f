"""A judge with no model: it weighs the words that two replies add to their question."""

from collections.abc import Sequence
from functools import cache, lru_cache

from dubito.core.checkpoints import with_checkpoints
from dubito.core.judging import Pair, Relation
from dubito.text.content import Content, read_content
from dubito.text.question import read_question
from dubito.text.spelling import initials, root, same_family, sound
from dubito.text.wordlists.forms import NAME_QUALIFIERS, NAME_TITLES
from dubito.workers.offload import offload

SAME = Relation(1.0, 0.0)
UNRELATED = Relation(0.0, 0.0)

# Only short texts are kept between calls, which bounds the cache in bytes.
_LONGEST_CACHED = 300
# How surely one value excludes another. A sentence has room for several names, but one yes or no.
_EXCLUSION = {"stance": 1.0, "option": 1.0, "year": 0.95, "month": 0.9, "number": 0.9, "name": 0.85}
_OPPOSITES = 0.8
_OTHER_SHORT_ANSWER = 0.6
_SHORT_ANSWER = 3
# Keeps a near match above an unrelated reply, yet below the half at which it would entail.
_WITHOUT_THE_POINT = 0.45


class LexicalJudge:
    """The `lexical` judge, which needs no model and is always available."""

    name = "lexical"

    async def compare(self, pairs: Sequence[Pair]) -> list[Relation]:
        characters = sum(len(pair.premise) + len(pair.hypothesis) for pair in pairs)
        return await offload(characters, lambda: relate_all(pairs))


def relate_all(pairs: Sequence[Pair]) -> list[Relation]:
    """Return how far each premise entails or contradicts its hypothesis. Each text is read once."""
    content = cache(content_of)
    distinct = {
        p: _relate(content(p.question, p.premise), content(p.question, p.hypothesis), p.question)
        for p in with_checkpoints(set(pairs))
    }
    return [distinct[pair] for pair in pairs]


def _read(question: str, text: str) -> Content:
    return read_content(text, read_question(question))


_cached_read = lru_cache(maxsize=512)(_read)


def content_of(question: str, text: str) -> Content:
    """Return what a reply says beyond its question."""
    return (_cached_read if max(len(question), len(text)) <= _LONGEST_CACHED else _read)(question, text)


def _relate(premise: Content, hypothesis: Content, question: str) -> Relation:
    if premise.refuses or hypothesis.refuses or not premise.keys or not hypothesis.keys:
        return UNRELATED
    if premise is hypothesis:
        return SAME
    weights = hypothesis.weights
    missing = {key: 1 - credit(key, hypothesis, premise) for key in weights if key not in premise.keys}
    coverage = 1 - sum(weights[key] * share for key, share in missing.items()) / sum(weights.values())
    contradiction = negated(premise, hypothesis) if premise.denials or hypothesis.denials else 0.0
    entailment = max(0.0, coverage) ** 1.5
    if _has_another_result(premise, hypothesis) or _has_another_result(hypothesis, premise):
        contradiction = max(contradiction, _EXCLUSION["number"])
    if absent := {key for key, share in missing.items() if share > 0.5}:
        contradiction = max(contradiction, _replaced(absent, premise, hypothesis))
        if question and coverage == 0 and max(len(weights), len(premise.weights)) <= _SHORT_ANSWER:
            contradiction = max(contradiction, _OTHER_SHORT_ANSWER)
        if _misses_the_point(absent, premise, hypothesis):
            entailment *= _WITHOUT_THE_POINT
    if any(action[::-1] in premise.actions for action in hypothesis.actions - premise.actions):
        entailment *= _WITHOUT_THE_POINT
    return Relation(entailment * (1 - contradiction), contradiction)


def _has_another_result(echoing: Content, other: Content) -> bool:
    """Whether `echoing` concludes with one of the question's numbers, and `other` with another."""
    if echoing.echo is None or echoing.echo in other.repeated:
        return False
    if other.echo is not None:
        return True
    stated = other.slots.get("number", frozenset()) | other.slots.get("year", frozenset())
    return echoing.echo not in stated and not stated <= echoing.keys


def _misses_the_point(absent: set[str], premise: Content, hypothesis: Content) -> bool:
    """Whether a value is missing or one word is swapped, which is no entailment however much matches."""
    if any(not absent.isdisjoint(values) for values in hypothesis.slots.values()):
        return True
    return len(absent) == 1 == len(premise.weights.keys() - hypothesis.keys)


def credit(key: str, own: Content, other: Content) -> float:
    """How far `other` has a key of `own` in another form."""
    if sound(key) in other.sounds or own.compounds.get(key) in other.keys:
        return 0.9
    if name := own.names.get(key):
        return _name_credit(key, name, own, other)
    relative = other.roots.get(root(key))
    return 0.7 if relative and same_family(key, relative) else 0.0


def _name_credit(key: str, name: tuple[str, ...], own: Content, other: Content) -> float:
    if any(len(part) > 1 and key in part and initials(part) in other.names for part in (name, name[:-1])):
        return 0.9
    if key in other.acronyms:
        return 0.9
    theirs = next((other.names[part] for part in reversed(name) if part in other.names), None)
    if theirs is None or key in NAME_QUALIFIERS:
        return 0.0
    if rivals := [part for part in theirs if part not in own.keys and part not in NAME_TITLES]:
        return 0.9 if any(_abbreviates(key, rival) or _abbreviates(rival, key) for rival in rivals) else 0.0
    # "Obama" stands for "Barack Obama" far better than "Barack" does.
    return 0.7 if name[-1] in theirs or key in NAME_TITLES else 0.2


def _abbreviates(short: str, full: str) -> bool:
    return len(short) <= 2 and short[0] == full[0] and (len(short) == 1 or len(full) > 2)


def _replaced(absent: set[str], premise: Content, hypothesis: Content) -> float:
    """How surely the premise, about the same thing, has another value in place of an absent one."""
    strongest = 0.0
    for slot, values in hypothesis.slots.items():
        rivals = premise.slots.get(slot)
        if not rivals or absent.isdisjoint(values) or rivals <= hypothesis.keys:
            continue
        rest = [key for key in hypothesis.weights if not (key in values and key in absent)]
        shared = sum(key not in absent for key in rest)
        alone = slot in ("stance", "option") or not rest or premise.weights.keys() <= rivals
        strongest = max(
            strongest, _EXCLUSION.get(slot, _OPPOSITES) * (1.0 if alone else (shared + 1) / (len(rest) + 1))
        )
    return strongest


def negated(premise: Content, hypothesis: Content) -> float:
    """How surely one text affirms what the other denies."""
    shares = [
        len(denial & other.affirmed) / len(denial)
        for one, other in ((premise, hypothesis), (hypothesis, premise))
        for denial in one.denials
    ]
    if any(hypothesis.weights.keys() <= denial & hypothesis.affirmed for denial in premise.denials):
        return 0.9
    return 0.9 * max(shares) if max(shares) > 0.5 else 0.0
