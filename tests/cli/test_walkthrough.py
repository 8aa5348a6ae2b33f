"""The way from `observe` to `block` in docs/guides/blocking.md, with its settings and command as printed."""

import random
import re
import shlex
import textwrap
from pathlib import Path

import aiohttp
from tests.cli.test_commands import dubito, serving
from tests.support.guardrail import bearer
from tests.support.proxy import Proxy

MANUAL = (Path(__file__).parents[2] / "docs" / "guides" / "blocking.md").read_text(encoding="utf-8")
OBSERVING, COMMAND, BLOCKING = map(
    textwrap.dedent, re.findall(r"^   ```\w+\n(.*?)^   ```", MANUAL, re.M | re.S)
)
ENVIRONMENT = {"ADMIN_KEY": "dk-admin", "DUBITO_STORE": ""}
REVIEWER = bearer("dk-admin") | {"x-dubito-ui": "1"}


def is_known(question):
    return "famous" in question


async def test_from_observing_to_blocking(upstream, tmp_path, monkeypatch):
    def answer(seen):
        if seen.is_sample and not is_known(seen.body["messages"][0]["content"]):
            years = [random.Random(n).randrange(1700, 1900) for n in range(seen.body.get("n", 1))]
            return upstream.reply_as(seen, [f"In {year}." for year in years])
        return None

    upstream.answer, upstream.samples, upstream.hook = "In 1912.", ["In 1912."], answer
    monkeypatch.chdir(tmp_path)
    config = tmp_path / "dubito.yaml"
    config.write_text(OBSERVING)
    async with (
        serving(upstream, "--config", "dubito.yaml", env=ENVIRONMENT) as process,
        aiohttp.ClientSession() as session,
    ):
        proxy = Proxy(None, process.url.removesuffix("/v1"), session)
        for number in range(150):
            reply = await proxy.chat(
                f"When did the {'famous' if number % 3 else 'small'} hotel {number} open?"
            )
            assert (reply.status, reply.report["status"]) == (200, "pending")
        await proxy.request("GET", f"/v1/uncertainty/{reply.report['id']}?wait=20")

        while queue := (await proxy.request("POST", "/ui/api/review", headers=REVIEWER)).json:
            for row in (entry["row"] for entry in queue):
                label = {"correct": is_known(row["question"])}
                assert (await proxy.post(f"/ui/api/entries/{row['id']}/label", label, REVIEWER)).status == 200

        code, out, err = await dubito(*shlex.split(COMMAND)[1:], env=ENVIRONMENT)
        assert (code, err) == (0, "")
        assert "150 drawn at random" in out

        config.write_text(OBSERVING.partition("policies:")[0] + BLOCKING)
        while b"reloaded" not in (line := await process.stderr.readline()):
            assert line
        known, unknown = [await proxy.chat(f"When did the {kind} inn open?") for kind in ("famous", "small")]
    assert (known.status, known.report["calibrated"], known.report["verdict"]) == (200, True, "pass")
    assert (unknown.status, unknown.json["error"]["code"]) == (422, "uncertain_answer")
