import asyncio
import json
from functools import partial

import pytest
from typer.testing import CliRunner

from dubito.cli import commands
from dubito.offline import metrics


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def evaluate(tmp_path, out, monkeypatch):
    """Runs `dubito eval` on rows or on a file, and gives what it printed and its JSON."""
    monkeypatch.setattr(metrics, "bootstrap_interval", partial(metrics.bootstrap_interval, resamples=10))

    def run(rows, *flags):
        path = rows
        if isinstance(rows, list):
            path = tmp_path / "rows.jsonl"
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        arguments = ["eval", str(path), "--judge", "lexical", "--out", str(out), *flags]
        result = CliRunner().invoke(commands, arguments, catch_exceptions=False)
        assert (result.exit_code, result.stderr) == (0, "")
        return result.stdout, json.loads((out / "results.json").read_bytes())

    return lambda *arguments: asyncio.to_thread(run, *arguments)
