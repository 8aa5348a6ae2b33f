import asyncio
import logging
import os
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock
from tests.clients.script import DOUBTFUL, KEY, RIVALS, misbehave
from tests.support.programs import require_program

NODE_PROJECT = Path(__file__).parent / "node"


@pytest.fixture(autouse=True)
def no_swallowed_faults(caplog):
    yield
    errors = [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]
    assert [record.getMessage() for record in errors if record.name.startswith("dubito")] == []


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    """With these set, LangChain would report each call to a hosted service."""
    for name in list(os.environ):
        if name.startswith(("LANGCHAIN_", "LANGSMITH_")):
            monkeypatch.delenv(name)


@pytest.fixture
def upstream(upstream):
    """It gives an answer with one sound and one doubtful claim, and fails for the models in `misbehave`."""
    upstream.answer, upstream.samples = DOUBTFUL, RIVALS
    upstream.hook = lambda seen: misbehave(upstream, seen)
    return upstream


@pytest.fixture(scope="session")
def node():
    program = require_program("node")
    with FileLock(NODE_PROJECT / ".installing"):  # Each test process comes here.
        if not (NODE_PROJECT / "node_modules" / ".package-lock.json").exists():  # npm writes this one last.
            command = [require_program("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
            subprocess.run(command, cwd=NODE_PROJECT, check=True, timeout=300)
    return program


@pytest.fixture
def run(upstream):
    """Runs a program where it finds the Node packages, and returns what it printed."""

    async def run(*command):
        # A client that is given no base URL must still stay on loopback.
        environment = {"PATH": os.environ["PATH"], "OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": upstream.url}
        done = await asyncio.to_thread(
            subprocess.run,
            command,
            cwd=NODE_PROJECT,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
