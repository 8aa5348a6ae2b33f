"""Merge the three sources of settings, and say in one line what is wrong with them."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import EnvSettingsSource, SettingsError

from dubito.app.settings import REDIS, KeySettings, Settings, UpstreamSettings
from dubito.core.errors import SetupError
from dubito.policy.options import suggest
from dubito.policy.policy import FILES, ConflictingSetting, Policy
from dubito.server.hosting import is_loopback
from dubito.upstream.upstream import matches

Values = dict[str, Any]

# Short names, in any source, for what would otherwise be nested.
_SHORT_FOR: dict[tuple[str, ...], str] = {
    ("upstreams", "upstream", "url"): "upstream",
    ("upstreams", "upstream", "api_key"): "upstream_api_key",
    ("policies", "default", "profile"): "profile",
}
_SHORTHANDS = tuple(_SHORT_FOR.values())
_REFERENCE = re.compile(r"\$\{(?:(?P<variable>\w+)|file:(?P<file>[^}]+))\}")
_SLIPS = (
    (re.compile(r" *\t\s*[^#\s]"), "it is indented with a tab. Use spaces"),
    (re.compile(r"[^#\"']*\xa0"), "it holds a no-break space. Type a plain space there"),
    (re.compile(r"```"), "it is a Markdown code fence. Remove it"),
)


def load_settings(flags: Mapping[str, object], file: Path | None = None) -> Settings:
    """Merge the file, the environment and the flags into settings. A flag that was not given is None."""
    return load_as_written(flags, file)[0]


def load_as_written(flags: Mapping[str, object], file: Path | None) -> tuple[Settings, Values]:
    """The settings, and the values that they were made from, before any default or inheritance."""
    file = config_file(file)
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
        return Settings.model_validate(values), values
    except ValidationError as error:
        raise SetupError(_describe(error.errors()[0], sources)) from None


def config_file(flag: Path | None) -> Path | None:
    """The file of settings, by flag or by `DUBITO_CONFIG`."""
    return flag or (Path(name) if (name := os.environ.get("DUBITO_CONFIG")) else None)


def files_behind(settings: Settings, file: Path | None) -> list[Path]:
    """The files whose change calls for a reload."""
    files = [path for _, policy in settings.each_policy() for path in policy.files]
    if file:
        files.append(file)
        with contextlib.suppress(OSError):
            text = file.read_text("utf-8", "ignore").replace("\0", "")  # UTF-16 too, for an ASCII path.
            files += [file.parent / found["file"] for found in _REFERENCE.finditer(text) if found["file"]]
        with contextlib.suppress(
            SetupError
        ):  # Also one that is not there yet, for which the file was refused.
            files += _paths_in(_with_paths_from(file.parent, _read_file(file)))
    return files


def _paths_in(source: Values) -> list[Path]:
    nested = (path for value in source.values() if isinstance(value, dict) for path in _paths_in(value))
    return [*(value for value in source.values() if isinstance(value, Path)), *nested]


def _read_environment() -> Values:
    try:
        values = EnvSettingsSource(Settings)()
    except SettingsError as error:
        raise SetupError(f"A DUBITO_* variable is not valid JSON: {error}") from None
    if str(values.get("port")).startswith("tcp://"):  # Kubernetes sets that for a Service named dubito.
        del values["port"]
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


def _expand(value: Any, file: Path, path: tuple[str, ...] = ()) -> Any:
    if isinstance(value, dict):
        if len(path) > 1 and path[0] == "policies" and value.get("action", "") is None:
            # Any other blank means the default. This one would serve flagged answers without a word.
            raise SetupError(f"In {file}, {'.'.join(path)}.action is blank. Name one, such as annotate")
        items = ((str(name), item) for name, item in value.items() if item is not None)
        return {name: _expand(item, file, (*path, name)) for name, item in items}
    if isinstance(value, list):
        return [_expand(item, file, path) for item in value]
    if not isinstance(value, str):
        return value
    return _REFERENCE.sub(lambda found: _referred_to(found, file, ".".join(path)), value)


def _referred_to(reference: re.Match[str], file: Path, setting: str) -> str:
    use = f"In {file}, {setting} uses {reference[0]}, which"
    if reference["variable"]:
        if not (value := os.environ.get(reference["variable"])):
            raise SetupError(f"{use} is not set. Export it before Dubito starts")
        return value
    try:
        data = (file.parent / reference["file"]).read_bytes()
        text = data.decode(json.detect_encoding(data)).strip()
    except OSError as error:
        raise SetupError(f"{use} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise SetupError(f"{use} is not text in UTF-8 or UTF-16") from None
    if not text:
        raise SetupError(f"{use} is empty")
    return text


def _with_paths_from(folder: Path, source: Values) -> Values:
    """A fitted file that the file names lies beside the file, wherever Dubito is started."""

    def placed(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return _with_paths_from(folder, value)
        return folder / value if name in FILES and isinstance(value, str) else value

    return {name: placed(name, value) for name, value in source.items()}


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
    if isinstance(cause := error.get("ctx", {}).get("error"), ConflictingSetting):
        path += cause.path
    elif error["type"] == "extra_forbidden":
        known: dict[str, type[BaseModel]] = {
            "upstreams": UpstreamSettings,
            "policies": Policy,
            "keys": KeySettings,
        }
        names = known[path[0]].model_fields if len(path) > 1 else [*Settings.model_fields, *_SHORTHANDS]
        problem = f"is not a setting. {suggest(path[-1], names)}"
    elif error["type"] == "missing":
        problem = "is missing"
    elif error["type"] == "model_type":
        problem = "should hold settings, as in {name: value}"
    # The source that says the most about it, and of those the one that wins.
    origin = max(reversed(sources), key=lambda origin: _depth(sources[origin], path))
    shorthand = _SHORT_FOR.get(tuple(path))
    for name, source in reversed(sources.items()):
        if shorthand in source:
            return f"In {name}, {shorthand} {problem}"
    return f"In {origin}, {'.'.join(path)} {problem}"


def _depth(source: object, path: list[str]) -> int:
    """How much of the path is in the source."""
    return (
        1 + _depth(source[path[0]], path[1:])
        if path and isinstance(source, dict) and path[0] in source
        else 0
    )


def require_upstream(settings: Settings) -> None:
    if not settings.upstreams:
        raise SetupError("No upstream is set. Give --upstream URL, DUBITO_UPSTREAM, or a --config file")


def require_servable(settings: Settings) -> None:
    """Raise `SetupError` unless it is possible, and safe, to listen with these settings."""
    require_upstream(settings)
    if settings.workers > 1 and sys.platform == "win32":
        raise SetupError("workers needs Linux or macOS. Run several Dubitos on one Redis instead")
    if settings.workers > 1 and not (settings.store or "").startswith(REDIS):
        raise SetupError("workers needs Redis, to share reports and limits. Add --store redis://HOST:6379/0")
    for path, policy in settings.each_policy():
        stronger = policy.escalate_to if policy.action == "escalate" else None
        named = {
            "escalate_to": stronger,
            "clarifier_model": policy.clarifier_model,
            "second_opinion": policy.second_opinion,
        }
        for name, model in (*named.items(), *(("witnesses", witness) for witness in policy.witnesses)):
            if model and not any(matches(each.models, model) for each in settings.upstreams.values()):
                raise SetupError(
                    f"No upstream serves {'.'.join(path)}.{name}. Add it to an upstream's models"
                )
    if settings.keys or settings.allow_anonymous or is_loopback(settings.host):
        return
    for name, upstream in settings.upstreams.items():
        if upstream.has_credential:
            raise SetupError(
                f"On {settings.host}, whoever can connect could spend the key of the upstream '{name}'. "
                "Give clients their own under `keys`, listen on 127.0.0.1, or set allow_anonymous: true"
            )
