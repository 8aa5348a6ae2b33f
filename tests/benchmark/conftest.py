import asyncio
import json

import pytest
from typer.testing import CliRunner

from dubito.cli import commands


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def save(tmp_path):
    def write(rows, name="quiz.jsonl"):
        text = rows if isinstance(rows, str) else "".join(json.dumps(row) + "\n" for row in rows)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def run_benchmark(out):
    """Runs `dubito benchmark`, and gives what it printed and its JSON."""

    def run(*arguments):
        words = ["benchmark", *map(str, arguments), "--judge", "lexical", "--out", str(out)]
        result = CliRunner().invoke(commands, words, catch_exceptions=False)
        assert result.exit_code == 0
        return result.stdout, json.loads((out / "results.json").read_bytes())

    return lambda *arguments: asyncio.to_thread(run, *arguments)
