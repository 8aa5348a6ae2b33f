import pytest

from dubito.config.loading import load_settings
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
        ("policies: {default: {action: block}}", "policies.default.action should be 'annotate'"),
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
