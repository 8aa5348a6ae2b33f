import contextlib
import os

import pytest
from hypothesis import settings
from tests.support.proxy import running_proxy
from tests.support.upstream import ScriptedUpstream

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("DUBITO_", "OPENAI_")):
            monkeypatch.delenv(name)


@pytest.fixture
async def upstream():
    async with ScriptedUpstream() as scripted:
        yield scripted


@pytest.fixture
async def start_proxy(upstream):
    """Starts a proxy with the given settings, by default before the scripted upstream."""
    async with contextlib.AsyncExitStack() as stack:
        yield lambda url=upstream.url, **given: stack.enter_async_context(running_proxy(url, **given))


@pytest.fixture
async def proxy(start_proxy):
    return await start_proxy()
