"""The manual's plugin is built and installed for real, and faulty ones do no harm."""

import asyncio
import logging
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

from dubito import Claims, Fields, FieldSignal, Generation, Samples, Tokens, Unavailable
from dubito.core.errors import SetupError
from dubito.scoring import registry
from dubito.scoring.registry import Registry
from dubito.scoring.scorers import NEWEST

MANUAL = (Path(__file__).parents[2] / "docs" / "reference" / "plugins.md").read_text()


class Left:
    pass


class Right:
    pass


@pytest.fixture
def outside_plugin(tmp_path, monkeypatch):
    for name, language in [("length_spread.py", "python"), ("pyproject.toml", "toml")]:
        (tmp_path / name).write_text(re.search(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1])
    install = ["install", "-q", "--no-deps", "--no-build-isolation", "--target", tmp_path / "site", tmp_path]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    monkeypatch.syspath_prepend(tmp_path / "site")


@pytest.fixture
def install(monkeypatch):
    """Adds providers and estimators to the installed plugins, each under its function's name."""

    def install(providers, estimators):
        added, installed = (
            {"dubito.evidence": providers, "dubito.estimators": estimators},
            registry.load_entry_points,
        )
        monkeypatch.setattr(
            registry,
            "load_entry_points",
            lambda group: installed(group) | {f.__name__: f for f in added[group]},
        )

    return install


def on_both(left: Left, right: Right) -> float:
    return 0


async def test_an_outside_plugin_is_found_and_run(outside_plugin, start_proxy, upstream):
    proxy = await start_proxy()
    upstream.answer, upstream.samples = "Paris", ["It is Paris"]
    options = {"signals": ["length_spread"]}
    assert (await proxy.chat(uncertainty={**options, "samples": 1})).report["signals"]["length_spread"] == 0.5
    skipped = (await proxy.chat(uncertainty={**options, "profile": "fast"})).report["skipped"]
    assert skipped["length_spread"]["message"] == "no samples were asked for"


async def test_a_plugin_that_fails_or_hangs_skips_only_what_depends_on_it(start_proxy, install, caplog):
    def crashes(samples: Samples) -> Left:
        raise KeyError(samples.items[0].text)

    async def hangs(samples: Samples) -> Right:
        await asyncio.Event().wait()

    def on_left(left: Left) -> float:
        return 0

    def on_right(right: Right) -> float:
        return 0

    def not_a_number(tokens: Tokens) -> float:
        return math.nan

    signals = {"on_left": on_left, "on_right": on_right, "not_a_number": not_a_number}
    install([crashes, hangs], signals.values())
    proxy = await start_proxy(policy={"signals": list(signals), "samples": 2, "deadline_ms": 500})
    report = (await proxy.chat()).report
    assert [report["skipped"][name]["code"] for name in signals] == ["plugin_failed", "deadline", "undefined"]
    assert "the provider 'hangs'" in report["skipped"]["on_right"]["message"]
    assert "samples" not in report["skipped"]
    assert (report["status"], report["verdict"]) == ("partial", "pass")
    (record,) = [record for record in caplog.records if record.levelno == logging.ERROR]
    assert "'crashes' failed with KeyError" in record.getMessage()
    assert "Paris" not in record.getMessage()
    caplog.clear()


async def test_a_provider_runs_once_through_rounds_of_samples_and_a_change_of_judge(
    start_proxy, upstream, install
):
    calls = []

    async def lookup(answer: Generation, claims: Claims) -> Left:
        calls.append("lookup")
        return Left()

    def counted(samples: Samples) -> Right:
        calls.append(len(samples.items))
        return Right()

    class DeadJudge:
        name = "nli"

        async def compare(self, pairs):
            raise Unavailable("judge_unavailable", "it is down")

    install([lookup, counted], [on_both])
    proxy = await start_proxy(policy={"signals": ["on_both"]})
    proxy.dubito.engine.judges.model = DeadJudge()
    upstream.samples = ["Paris", "The city of Lyon", "The city of Nice"]
    report = (await proxy.chat()).report
    assert (report["usage"]["samples"], report["skipped"]["judge"]["code"]) == (5, "judge_unavailable")
    assert calls == ["lookup", 5]


async def test_providers_run_beside_each_other_and_beside_the_samples(start_proxy, upstream, install):
    """None of the three ends before all have begun."""
    all_begun = asyncio.Barrier(3)

    async def left(answer: Generation) -> Left:
        await all_begun.wait()
        return Left()

    async def right(claims: Claims) -> Right:
        await all_begun.wait()
        return Right()

    async def hold_samples(seen):
        if seen.is_sample:
            await all_begun.wait()

    install([left, right], [on_both])
    upstream.hook = hold_samples
    report = (await (await start_proxy(policy={"signals": ["on_both"], "samples": 2})).chat()).report
    assert (report["status"], report["signals"]["on_both"]) == ("complete", 0)


async def test_the_manuals_claim_signal_is_reported_for_each_claim(start_proxy, upstream, install):
    exec(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], module := {})
    install([], [module["digits"]])
    upstream.answer = "The hotel opened in 1912. It has 84 rooms."
    report = (await (await start_proxy()).chat(uncertainty={"signals": ["digits"]})).report
    assert [claim["signals"] for claim in report["claims"]] == [{"digits": 4}, {"digits": 2}]
    assert report["signals"]["digits"] == 4


async def test_a_field_signal_is_reported_for_each_field_and_must_fit_them(start_proxy, upstream, install):
    def length(fields: Fields) -> FieldSignal:
        return FieldSignal([len(f.value) if isinstance(f.value, str) else None for f in fields.items])

    def too_few(fields: Fields) -> FieldSignal:
        return FieldSignal([1])

    install([], [length, too_few])
    upstream.answer = '{"city": "Paris", "rooms": 84}'
    report = (await (await start_proxy()).chat(uncertainty={"signals": ["length", "too_few"]})).report
    assert [field.get("signals") for field in report["fields"]] == [{"length": 5}, None]
    assert report["skipped"]["too_few"]["message"] == "the plugin 'too_few' gave 1 values for 2 fields"


@pytest.mark.parametrize("error", [TimeoutError, asyncio.CancelledError])
async def test_a_providers_own_timeout_or_cancellation_is_its_failure(start_proxy, install, caplog, error):
    async def left(answer: Generation) -> Left:
        raise error

    def on_left(left: Left) -> float:
        return 0

    install([left], [on_left])
    report = (await (await start_proxy(policy={"signals": ["on_left"]})).chat()).report
    assert (report["status"], report["skipped"]["on_left"]["code"]) == ("partial", "plugin_failed")
    caplog.clear()


async def test_the_providers_of_all_choices_run_together(start_proxy, install):
    both_begun = asyncio.Barrier(2)

    async def left(answer: Generation) -> Left:
        await both_begun.wait()
        return Left()

    def on_left(left: Left) -> float:
        return 0

    install([left], [on_left])
    report = (await (await start_proxy(policy={"signals": ["on_left"], "profile": "fast"})).chat(n=2)).report
    assert [choice["signals"]["on_left"] for choice in report["choices"]] == [0, 0]


async def test_the_score_needs_no_plugin(start_proxy, upstream, monkeypatch):
    upstream.answer, upstream.samples = "The hotel opened in 1912. It has 84 rooms.", ["It opened in 1930."]
    usual = (await (await start_proxy()).chat()).report
    monkeypatch.setattr(registry, "load_entry_points", lambda group: {})
    bare = (await (await start_proxy()).chat()).report
    assert "mean_nll" in usual["signals"].keys() - bare["signals"].keys()
    assert (bare["verdict"], bare["score"], bare["claims"]) == ("flag", usual["score"], usual["claims"])


def test_a_broken_graph_is_refused_at_start_up():
    def left(right: Right) -> Left: ...
    def right(left: Left) -> Right: ...
    def unread(answer: "NotImported") -> Left: ...  # noqa: F821

    for providers, cause in [
        ({"unread": unread}, "'unread' cannot be read: name 'NotImported'"),
        ({"left": left}, "'left' needs Right, which no provider gives"),
        ({"left": left, "right": right}, "in a circle"),
        ({"left": left, "again": left}, "'again' gives Left, which exists already"),
        ({"bare": lambda answer: answer}, "'bare' needs a type annotation for: answer, return"),
    ]:
        with pytest.raises(SetupError, match=cause):
            Registry(NEWEST, providers, {})
