import pytest

from dubito.app.loading import load_settings
from dubito.core.errors import SetupError

FILE = """\
upstreams:
  main: {url: "https://api.example.com/v1", api_key: "${KEY}", models: ["gpt-*"]}
port: 1
host: from-file
policies:
  default: {profile: off, threshold: 0.7, deadline_ms: 5}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(text, encoding="utf-8", **flags):
        (tmp_path / "dubito.yaml").write_bytes(text.encode(encoding))
        return load_settings(flags, tmp_path / "dubito.yaml")

    monkeypatch.setenv("KEY", "sk-secret\n")
    return load


def test_flags_beat_variables_and_variables_beat_the_file(load, monkeypatch):
    variables = {
        "PORT": "2",
        "HOST": "from-variable",
        "PROFILE": "fast",
        "POLICIES__DEFAULT__DEADLINE_MS": "9",
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"DUBITO_{name}", value)
    settings = load(FILE, port=3, judge=None)
    assert (settings.port, settings.host, settings.judge) == (3, "from-variable", "auto")
    assert (settings.policy.profile, settings.policy.deadline_ms, settings.policy.threshold) == (
        "fast",
        9,
        0.7,
    )
    assert load(FILE, profile="thorough").policy.profile == "thorough"


def test_an_upstream_flag_never_inherits_the_files_key(load):
    (upstream,) = load(FILE, upstream="http://other/v1").upstreams.values()
    assert (upstream.url, upstream.api_key) == ("http://other/v1", None)


def test_a_key_comes_from_a_variable_and_is_never_shown(load):
    settings = load(FILE)
    assert settings.upstreams["main"].api_key.get_secret_value() == "sk-secret"
    assert "sk-secret" not in repr(settings)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_means_the_same(load, encoding):
    assert load(FILE.replace("\n", "\r\n"), encoding) == load(FILE)
    assert load(FILE).policy.profile == "off"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("juge: nli", "dubito.yaml, juge is not a setting. Did you mean 'judge'?"),
        (
            "policies: {default: {treshold: 1}}",
            "policies.default.treshold is not a setting. Did you mean 'threshold'?",
        ),
        ("policies: {strict: {}}", "policies.strict would never be used"),
        ("policies: {default: {samples: 50}}", "over max_samples (20)"),
        ("policies: {default: {action: block}}", "yaml, policies.default.on_unscored is required"),
        ("policies: {default: {action: block, on_unscored: allow, profile: off}}", "profile is off, which"),
        ("policies: {default: {action: escalate, on_unscored: allow}}", "default.escalate_to is required"),
        ("policies: {default: {models: {a: {action: redact}}}}", "default.models.a.on_unscored is required"),
        ("policies: {default: {models: {a: {treshold: 1}}}}", "a.treshold is not a setting. Did you mean"),
        ("policies: {default: {models: {a: {models: {b: {}}}}}}", "models.a.models cannot be nested"),
        ("policies: {default: {judge: nil}}", "policies.default.judge should be 'auto', 'lexical'"),
        ("keys: {a: sk-secret}", "dubito.yaml, keys.a should hold settings"),
        ("keys: {a: {policy: default}}", "dubito.yaml, keys.a.key is missing"),
        ("keys: {a: {key: sk-secret, policy: defualt}}", "keys.a.policy names no policy. Did you mean"),
        ("keys: {a: {key: sk-secret}, b: {key: sk-secret}}", "keys.b.key is the same as keys.a.key"),
        ("keys: {a: {key: sk-secret}}\nadmin_key: sk-secret", "keys.a.key is the same as admin_key"),
        ("keys: {a: {key: Bearer sk-secret}}", "keys.a.key must be one word"),
        ("keys: {a: {key: sk-secret, requests_per_minut: 1}}", "Did you mean 'requests_per_minute'?"),
        ("keys: {a: {key: '${file:absent}'}}", "keys.a.key uses ${file:absent}, which cannot be read"),
        ("upstreams: {a: {api_key: sk-secret}}", "dubito.yaml, upstreams.a.url is missing"),
        ("upstreams: {a: {url: 'litellm:', api_key: [sk-secret]}}", "upstreams.a.api_key should be"),
        ("upstreams: {a: {url: '${UNSET}'}}", "uses ${UNSET}, which is not set"),
        ("upstreams: [a]", "upstreams should be a valid dictionary"),
        ("port: 1\nport: 2", "dubito.yaml, line 2: 'port' is set twice"),
        ("a: 1\n\tapi_key: sk-secret", "dubito.yaml, line 2: it is indented with a tab"),
        ("port:\xa01\napi_key: sk-secret", "line 1: it holds a no-break space"),
        ("```yaml\nport: 1\n```", "line 1: it is a Markdown code fence"),
        ("just words", "must hold settings"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_no_secret(load, text, message):
    with pytest.raises(SetupError) as raised:
        load(text)
    assert message in str(raised.value)
    assert "sk-secret" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_key_comes_from_a_file_beside_the_settings(load, tmp_path, encoding):
    (tmp_path / "bot.key").write_bytes("dk-1\r\n".encode(encoding))
    assert load("keys: {bot: {key: '${file:bot.key}'}}").keys["bot"].key.get_secret_value() == "dk-1"


def test_a_models_variant_inherits_all_but_what_belongs_to_a_calibration(load, tmp_path):
    policy = load("""
policies:
  default:
    {action: block, on_unscored: allow, threshold: 0.3, calibration: big.json,
     models: {"small*": {calibration: small.json}, "*-draft": {action: annotate}}}
""").policy
    small, draft = policy.for_model("Small-1"), policy.for_model("x-draft")
    assert (small.action, small.calibration) == ("block", tmp_path / "small.json")
    assert "threshold" not in small.model_fields_set
    assert (draft.action, draft.threshold, draft.calibration) == ("annotate", 0.3, None)
    assert policy.for_model("other") is policy
