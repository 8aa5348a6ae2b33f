"""Merge the three sources of settings, and say in one line what is wrong with them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import EnvSettingsSource, SettingsError

from dubito.config.settings import Settings, UpstreamSettings
from dubito.core.errors import SetupError
from dubito.policy.options import suggest
from dubito.policy.policy import Policy

Values = dict[str, Any]

# Short names, in any source, for what would otherwise be nested.
_SHORTHANDS = ("upstream", "upstream_api_key", "profile")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SLIPS = (
    (re.compile(r" *\t\s*[^#\s]"), "it is indented with a tab. Use spaces"),
    (re.compile(r"[^#\"']*\xa0"), "it holds a no-break space. Type a plain space there"),
    (re.compile(r"```"), "it is a Markdown code fence. Remove it"),
)


def load_settings(flags: Mapping[str, object], file: Path | None = None) -> Settings:
    """A flag that was not given is None."""
    file = file or (Path(name) if (name := os.environ.get("DUBITO_CONFIG")) else None)
    given = {name: value for name, value in flags.items() if value is not None}
    sources = {
        str(file): _with_paths_from(file.parent, _read_file(file)) if file else {},
        "the environment": _read_environment(),
        "flags": given,
    }
    values: Values = {}
    for source in sources.values():
        values = _merge(values, _with_profile_nested(source))
        if "upstreams" in source and "upstream" not in source:
            values.pop("upstream", None)
    url, key = values.pop("upstream", None), values.pop("upstream_api_key", None)
    if url is not None:  # It replaces the file's upstreams, whose keys are not meant for this server.
        values["upstreams"] = {"upstream": {"url": url, "api_key": key}}
    elif key is not None and values.get("upstreams"):
        raise SetupError("upstream_api_key goes with upstream. Under upstreams, give each its own api_key")
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise SetupError(_describe(error.errors()[0], sources)) from None


def _read_environment() -> Values:
    try:
        values = EnvSettingsSource(Settings)()
    except SettingsError as error:
        raise SetupError(f"A DUBITO_* variable is not valid JSON: {error}") from None
    return values | {
        name: value for name in _SHORTHANDS if (value := os.environ.get(f"DUBITO_{name.upper()}"))
    }


def _read_file(file: Path) -> Values:
    try:
        # As bytes, so that YAML itself sees a BOM, UTF-16's too.
        values = yaml.load(data := file.read_bytes(), _Loader)
    except OSError as error:
        raise SetupError(f"{file} cannot be read: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:  # Its full text quotes the line, which may hold a key.
        raise SetupError(f"{file}{_syntax_problem(error, data)}") from None
    except yaml.YAMLError:
        raise SetupError(f"{file} is not text in UTF-8 or UTF-16") from None
    if not isinstance(values, dict | None):
        raise SetupError(f"{file} must hold settings as `name: value`")
    return dict(_expand(values or {}, file))


def _syntax_problem(error: yaml.MarkedYAMLError, data: bytes) -> str:
    """The parser's words do not help with characters that cannot be seen, or that came with a paste."""
    if not error.problem_mark:
        return f": {error.problem}"
    lines = data.decode(errors="replace").splitlines()[: error.problem_mark.line + 1]
    # A line that goes wrong is often noticed only on the next.
    for number, line in list(enumerate(lines, 1))[-2:]:
        for pattern, advice in _SLIPS:
            if pattern.match(line):
                return f", line {number}: {advice}"
    return f", line {error.problem_mark.line + 1}: {error.problem}"


class _Loader(yaml.SafeLoader):
    """YAML lets the second of two equal keys win silently. That would drop a setting."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _expand(value: Any, file: Path) -> Any:
    def variable(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise SetupError(f"{file} uses ${{{match[1]}}}, which is not set")
        return os.environ[match[1]]

    if isinstance(value, dict):
        return {str(name): _expand(item, file) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_expand(item, file) for item in value]
    return _VARIABLE.sub(variable, value) if isinstance(value, str) else value


def _with_paths_from(folder: Path, source: Values) -> Values:
    """A calibration that the file names lies beside the file, wherever Dubito is started."""
    policies = source.get("policies")
    for name, policy in policies.items() if isinstance(policies, dict) else ():
        if isinstance(policy, dict) and isinstance(path := policy.get("calibration"), str):
            source = _merge(source, {"policies": {name: {"calibration": folder / path}}})
    return source


def _with_profile_nested(source: Values) -> Values:
    rest = {name: value for name, value in source.items() if name != "profile"}
    return (
        _merge(rest, {"policies": {"default": {"profile": source["profile"]}}})
        if "profile" in source
        else rest
    )


def _merge(lower: Values, higher: Values) -> Values:
    merged = dict(lower)
    for name, value in higher.items():
        both_nest = isinstance(value, dict) and isinstance(lower.get(name), dict)
        merged[name] = _merge(lower[name], value) if both_nest else value
    return merged


def _describe(error: ErrorDetails, sources: dict[str, Values]) -> str:
    """Never with the value, which may be a key."""
    path = [str(part) for part in error["loc"] if part != "[key]"]
    problem = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if error["type"] == "extra_forbidden":
        known = {"upstreams": UpstreamSettings.model_fields, "policies": Policy.model_fields}
        names = known[path[0]] if len(path) > 1 else [*Settings.model_fields, *_SHORTHANDS]
        problem = f"is not a setting. {suggest(path[-1], names)}"
    elif error["type"] == "missing":
        problem = "is missing"
    elif error["loc"][-1:] == ("[key]",):
        problem = "would never be used: the policy that applies is named 'default'"
    shorthand = {"url": "upstream", "api_key": "upstream_api_key", "profile": "profile"}.get(
        path[-1] if path else ""
    )
    for origin, source in reversed(sources.items()):
        if shorthand in source:
            return f"In {origin}, {shorthand} {problem}"
        if _has(source, path[:-1] if error["type"] == "missing" else path):
            return f"In {origin}, {'.'.join(path)} {problem}"
    return f"{'.'.join(path)} {problem}".strip()


def _has(source: object, path: list[str]) -> bool:
    for part in path:
        if not isinstance(source, dict):
            return True
        if part not in source:
            return False
        source = source[part]
    return bool(path)
