"""The manual's plugin is built and installed for real, and faulty ones do no harm."""

import asyncio
import logging
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

from dubito import Samples, Tokens
from dubito.core.errors import SetupError
from dubito.scoring import registry
from dubito.scoring.registry import Registry
from dubito.scoring.scorers import NEWEST

MANUAL = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text()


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


async def test_an_outside_plugin_is_found_and_run(outside_plugin, start_proxy, upstream):
    proxy = await start_proxy()
    upstream.answer, upstream.samples = "Paris", ["It is Paris"]
    options = {"signals": ["length_spread"]}
    assert (await proxy.chat(uncertainty={**options, "samples": 1})).report["signals"]["length_spread"] == 0.5
    skipped = (await proxy.chat(uncertainty={**options, "profile": "fast"})).report["skipped"]
    assert skipped["length_spread"]["message"] == "no samples were asked for"


async def test_a_plugin_that_fails_or_hangs_skips_only_what_depends_on_it(start_proxy, monkeypatch, caplog):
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
    added = {"dubito.evidence": {"crashes": crashes, "hangs": hangs}, "dubito.estimators": signals}
    installed = registry.load_entry_points
    monkeypatch.setattr(registry, "load_entry_points", lambda group: installed(group) | added[group])
    proxy = await start_proxy(policy={"signals": list(signals), "samples": 2, "deadline_ms": 500})
    report = (await proxy.chat()).report
    assert [report["skipped"][name]["code"] for name in signals] == ["plugin_failed", "deadline", "undefined"]
    assert (report["status"], report["verdict"]) == ("partial", "pass")
    (record,) = [record for record in caplog.records if record.levelno == logging.ERROR]
    assert "'crashes' failed with KeyError" in record.getMessage()
    assert "Paris" not in record.getMessage()
    caplog.clear()


def test_a_broken_graph_is_refused_at_start_up():
    def left(right: Right) -> Left: ...
    def right(left: Left) -> Right: ...

    for providers, cause in [
        ({"left": left}, "'left' needs Right, which no provider gives"),
        ({"left": left, "right": right}, "in a circle"),
        ({"left": left, "again": left}, "'again' gives Left, which exists already"),
        ({"bare": lambda answer: answer}, "'bare' needs a type annotation for: answer, return"),
    ]:
        with pytest.raises(SetupError, match=cause):
            Registry(NEWEST, providers, {})
