from types import SimpleNamespace

import pytest

from dubito.core.errors import Unavailable
from dubito.core.judging import Pair, Relation
from dubito.judge.cache import QUESTION_CHARACTERS, CachedJudge
from dubito.store.memory import MemoryCache


class Recorder:
    def __init__(self):
        self.asked = []

    async def __call__(self, pairs):
        self.asked += pairs
        return [Relation(len(pair.premise) / 100, 0.0) for pair in pairs]


def cached(ask, size=100):
    """With room for `size` pairs."""
    return CachedJudge(SimpleNamespace(name="nli", compare=ask), MemoryCache(size * 316))


def pair(premise, question="Who?"):
    return Pair(question, premise, "Ada")


async def test_identical_texts_never_reach_the_model():
    ask = Recorder()
    assert await cached(ask).compare([pair("Ada"), pair(" Ada\n")]) == [Relation(1.0, 0.0)] * 2
    assert ask.asked == []


async def test_each_pair_is_asked_once_and_answered_in_order():
    ask = Recorder()
    cache = cached(ask)
    await cache.compare([pair("a"), pair("a")])
    relations = await cache.compare([pair("bb"), pair("a"), pair("bb"), pair("a", "Which?")])
    assert [each.entailment for each in relations] == [0.02, 0.01, 0.02, 0.01]
    assert ask.asked == [pair("a"), pair("bb"), pair("a", "Which?")]


async def test_the_least_recently_used_pair_is_forgotten():
    ask = Recorder()
    cache = cached(ask, size=2)
    for premise in "abacab":
        await cache.compare([pair(premise)])
    assert [each.premise for each in ask.asked] == ["a", "b", "c", "b"]


async def test_a_request_may_be_larger_than_the_cache():
    relations = await cached(Recorder(), size=1).compare([pair("a"), pair("bb"), pair("ccc")])
    assert [each.entailment for each in relations] == [0.01, 0.02, 0.03]


async def test_only_the_end_of_a_long_question_is_sent():
    ask = Recorder()
    await cached(ask).compare([pair("a", "x" * 100_000 + " Who?")])
    assert len(ask.asked[0].question) == QUESTION_CHARACTERS
    assert ask.asked[0].question.endswith(" Who?")


async def test_a_failure_is_not_remembered():
    outcomes = [Unavailable("overloaded", "busy"), Relation(0.5, 0.25)]

    async def ask(pairs):
        if isinstance(outcome := outcomes.pop(0), Unavailable):
            raise outcome
        return [outcome]

    cache = cached(ask)
    with pytest.raises(Unavailable):
        await cache.compare([pair("a")])
    assert await cache.compare([pair("a")]) == [Relation(0.5, 0.25)]


async def test_one_callers_verdicts_are_unknown_to_another():
    ask, cache = Recorder(), MemoryCache(10_000)
    for scope in ("mine", "mine", "yours"):
        await CachedJudge(SimpleNamespace(name="nli", compare=ask), cache, scope).compare([pair("a")])
    assert len(ask.asked) == 2
