"""Follow a guide as it is printed, but for the servers' addresses."""

import asyncio
import contextlib
import re
import shlex
from pathlib import Path

import pytest
from tests.cli.test_commands import dubito, start

GUIDES = Path(__file__).parents[2] / "docs" / "guides"
OPENAI, DUBITO = "https://api.openai.com/v1", "http://localhost:8080/v1"
DEFAULTS = {"DUBITO_JUDGE": "auto"}  # The other tests' processes use the word rules alone.


class Guide:
    """A page's code blocks, by language."""

    def __init__(self, name):
        self._text = (GUIDES / f"{name}.md").read_text("utf-8")
        self.url = None

    def blocks(self, language):
        return re.findall(rf"^```{language}\n(.*?)^```$", self._text, re.MULTILINE | re.DOTALL)

    def arguments(self, command):
        (line,) = [block for block in self.blocks("sh") if block.startswith(f"dubito {command} ")]
        return shlex.split(line)[1:]

    @property
    def promised(self):
        """What the page says that its program prints."""
        (output,) = self.blocks("text")
        return output

    async def run_program(self, show=None):
        """Return what the page's Python prints. `show` gets all of that so far, at each print."""
        (code,), printed = self.blocks("python"), []

        def note(*values, end="\n", flush=False):
            printed.append(" ".join(map(str, values)) + end)
            if show:
                show("".join(printed))

        await asyncio.to_thread(exec, replaced(code, {DUBITO: self.url}), {"print": note})
        return "".join(printed)

    async def run_command(self, command):
        return await dubito(*self.arguments(command), env=DEFAULTS)


def replaced(text, addresses):
    for printed, real in addresses.items():
        assert text.count(printed) == 1
        text = text.replace(printed, real)
    return text


@pytest.fixture
async def follow(upstream, tmp_path, monkeypatch):
    """Saves a guide's settings, and starts the real program with its command."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "the-callers-key")

    async def follow(name, addresses=None):
        guide = Guide(name)
        (settings,) = guide.blocks("yaml")
        (tmp_path / "dubito.yaml").write_text(replaced(settings, {OPENAI: upstream.url, **(addresses or {})}))
        process = await start(*guide.arguments("serve"), "--port", 0, env=DEFAULTS)
        stack.push_async_callback(stop, process)
        line = (await process.stderr.readline()).decode()
        found = re.search(r"base_url=(\S+)", line)
        assert found, line
        guide.url = found[1]
        return guide

    async with contextlib.AsyncExitStack() as stack:
        yield follow


async def stop(process):
    if process.returncode is None:
        process.terminate()
    await process.communicate()
