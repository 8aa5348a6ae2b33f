"""A reload never loosens enforcement by what it leaves out."""

import asyncio

import pytest
import yaml
from tests.support.guardrail import invent
from tests.support.proxy import until

from dubito.app.loading import load_as_written
from dubito.app.omissions import require_stated
from dubito.app.reloading import Reloader, stamps_of
from dubito.core.errors import SetupError

FILE = """\
keys:
  open: {key: dk-open}
  desk:
    key: dk-desk
    policy: support
policies:
  default:
    action: observe
    models:
      "small*":
        on_unscored: block
        action: block
  support:
    on_unscored: allow
    action: abstain
    context: true
    profile: thorough
    threshold: 0.4
    models:
      "tiny-[ab]":
        threshold: 0.2
judge: llm
"""


@pytest.fixture
def reload(tmp_path):
    def load(text):
        (tmp_path / "dubito.yaml").write_text(text)
        return load_as_written({}, tmp_path / "dubito.yaml")

    return lambda text, old=FILE: require_stated(load(old)[0], *load(text))


def test_a_file_cut_at_any_line_or_word_is_refused(reload):
    for end in (at for at, char in enumerate(FILE.rstrip()) if char.isspace() or not at):
        with pytest.raises(SetupError):
            reload(FILE[:end])


@pytest.mark.parametrize("blank", [None, "", " null", " ~"])
@pytest.mark.parametrize(
    ("line", "place"),
    [
        ("    policy: support", "keys.desk.policy"),
        ("        action: block", "policies.default.models.small*.action"),
        ("    action: abstain", "policies.support.action"),
        ("    context: true", "policies.support.context"),
        ("    profile: thorough", "policies.support.profile"),
        ("    threshold: 0.4", "policies.support.threshold"),
        ("        threshold: 0.2", "policies.support.models.tiny-[ab].threshold"),
        ("judge: llm", "judge"),
    ],
)
def test_a_line_that_is_gone_or_blank_is_named(reload, line, place, blank):
    with pytest.raises(SetupError) as raised:
        reload(FILE.replace(line, "" if blank is None else f"{line.partition(':')[0]}:{blank}"))
    assert place in str(raised.value)


@pytest.mark.parametrize(
    "changes",
    [
        {'"small*"': '"small-1"'},
        {'      "small*":': '      "*": {samples: 2}\n      "small*":'},
        {"desk:": "helpdesk:", "    policy: support\n": ""},
        {"support": "care", "    action: abstain\n": ""},
        {"threshold: 0.4": "", "profile: thorough": "profile: fast"},
    ],
)
def test_an_omission_is_seen_through_other_changes(reload, changes):
    text = FILE
    for old, new in changes.items():
        text = text.replace(old, new)
    with pytest.raises(SetupError, match="loosen"):
        reload(text)


def test_a_calibration_gives_way_only_to_a_threshold(reload):
    calibrated = FILE.replace("threshold: 0.4", "calibration: c.json")
    reload(calibrated)
    reload(FILE, old=calibrated)
    with pytest.raises(SetupError, match=r"support\.calibration"):
        reload(FILE.replace("threshold: 0.4", ""), old=calibrated)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("action: block", "action: observe"),
        ("action: abstain\n    context: true\n    profile: thorough", "action: annotate"),
        ("context: true", "context: false"),
        ("threshold: 0.4", "threshold: 0.9"),
        ("policy: support", "policy: default"),
        ("judge: llm", "judge: auto"),
        ("support", "care"),
        ('"small*"', '"S*"'),
        ("  desk:\n    key: dk-desk\n    policy: support\n", ""),
        ("    action: observe\n", ""),
    ],
)
def test_what_is_said_outright_or_loosens_nothing_is_taken(reload, old, new):
    assert old in FILE
    reload(FILE.replace(old, new))


def test_a_blank_action_is_refused_at_the_start_and_other_blanks_are_not(tmp_path):
    (file := tmp_path / "dubito.yaml").write_text("keys:\npolicies:\n  default:\n    threshold:\n")
    assert load_as_written({}, file)[0].policy.action == "annotate"
    file.write_text("policies:\n  default:\n    action:\n")
    with pytest.raises(SetupError, match=r"policies\.default\.action is blank"):
        load_as_written({}, file)


async def test_the_old_settings_keep_serving_and_the_metric_says_so(start_proxy, upstream, tmp_path):
    invent(upstream)
    proxy, file = await start_proxy(), tmp_path / "dubito.yaml"
    reloader = Reloader(proxy.dubito, {"upstream": upstream.url, "judge": "lexical"}, file)
    for action, status, is_current in [("block", 422, 1), (None, 422, 0), ("annotate", 200, 1)]:
        policies = {"default": {"action": action, "on_unscored": "block"}}
        file.write_text(yaml.dump({"policies": policies}) if action else "")
        await reloader.reload()
        assert (await proxy.chat()).status == status
        assert b"dubito_config_current %d" % is_current in (await proxy.request("GET", "/metrics")).data


async def test_a_change_made_while_dubito_starts_is_taken_up(start_proxy, upstream, tmp_path, monkeypatch):
    monkeypatch.setattr("dubito.app.reloading._POLL_SECONDS", 0.01)
    (file := tmp_path / "dubito.yaml").write_text("policies: {default: {action: annotate}}")
    dubito = (await start_proxy()).dubito
    loaded = stamps_of(dubito.settings, file)
    file.write_text("policies: {default: {action: block, on_unscored: block}}")
    reloader = Reloader(dubito, {"upstream": upstream.url, "judge": "lexical"}, file, loaded)
    watching = asyncio.create_task(reloader.watch())
    await until(lambda: dubito.settings.policy.enforces)
    watching.cancel()
    assert dubito.settings.policy.action == "block"
