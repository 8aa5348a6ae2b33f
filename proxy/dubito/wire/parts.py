"""The parts of an answer, whatever the protocol, and the generations that they make.

A reply may say its answer several times: in deltas and again whole, or as text and as a transcript. Clients
differ in which they read, so each is a version, and every version that differs is scored.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Raw, Struct
from msgspec.structs import replace

from dubito.core.generation import Generation, ToolCall, Unchecked
from dubito.text.terms import terms
from dubito.wire.objects import (
    ANYTHING,
    NULL,
    TEXT,
    Members,
    encode,
    has_repeated_keys,
    is_empty,
    is_object,
    items,
    members,
    read,
)
from dubito.wire.tokens import LogprobEntry, trusted_tokens

Kind = Literal["text", "commentary", "call", "transcript", "refusal", "reasoning", "extra", "unknown"]

_REASONING = re.compile("reasoning|think|thought|summary_text|tool_plan")
_LABELS = frozenset({"type", "id", "call_id", "index", "status", "role", "name"})
_ASIDES: tuple[Kind, ...] = ("transcript", "refusal")
_UNREADABLE = Unchecked("unreadable")
# The spaces between the tokens of JSON, which a server may write anew.
_SPACING = re.compile(r'("(?:[^"\\]|\\.)*+"?)|\s+')
# An id, a URL or encoded data.
_OPAQUE = re.compile(r"(?=.*?[A-Za-z])[!-~]++")


class Part(Struct, frozen=True, gc=False):
    """A piece of an answer. An `extra` is taken for metadata, unless the answer has nothing else."""

    kind: Kind
    text: str = ""
    """For a call, its arguments."""
    name: str = ""
    id: str = ""
    index: int | None = None
    """Which call of a stream it continues."""
    logprobs: Raw = NULL


Version = Sequence[Part]
REASONING = Part("reasoning")


def is_reasoning(name: str) -> bool:
    """Whether a field, a part or an event of this name holds the model's thinking."""
    return _REASONING.search(name) is not None


def text_of(body: Members, name: str) -> str:
    """Return a member that is a string, or nothing."""
    return read(body.get(name), TEXT) or ""


def unknown(value: Raw | Members, kind: Kind = "unknown") -> list[Part]:
    """Return the part for what is not recognised, with any prose in it, or none if it holds nothing."""
    if isinstance(value, dict):
        return [part for name in value if name not in _LABELS for part in unknown(value[name], kind)]
    if (text := read(value, TEXT)) is not None:  # It may be one piece of a stream.
        return [Part(kind, text)] if text else []
    leaves = list(_leaves(read(value, ANYTHING)))
    return [Part(kind, "".join(f"{leaf}\n" for leaf in leaves if is_prose(leaf)))] if leaves else []


def is_prose(value: object) -> bool:
    """Whether it is a string that someone might read."""
    return isinstance(value, str) and not _OPAQUE.fullmatch(value)


def read_text(value: Raw | None, kind: Kind = "text") -> list[Part]:
    """Read what should be a string, or a list of content parts."""
    if value is not None and memoryview(value)[0] == ord('"'):
        return [Part(kind, text)] if (text := read(value, TEXT)) else []
    return [part for item in items(value) for part in _read_part(item, kind)]


def read_call(call: Members, index: int | None = None) -> list[Part]:
    """Read a tool call of any type. Without `arguments` or `input`, all that it holds is its arguments."""
    kind, call_id = text_of(call, "type"), read(call.get("call_id") or call.get("id"), ANYTHING)
    nested = (call.get(name) for name in dict.fromkeys(("function", "custom", kind)))
    parts = []
    for body in [members(one) for one in nested if one and is_object(one) and not is_empty(one)] or [call]:
        held = {name: value for name, value in body.items() if name not in _LABELS and not is_empty(value)}
        if given := held.get("arguments") or held.get("input"):
            arguments = read(given, TEXT) or bytes(given).decode(errors="replace")
        else:
            is_bare = not held or "arguments" in body or "input" in body
            arguments = "" if is_bare else encode(held).decode(errors="replace")
        name = text_of(body, "name") or ("" if kind.startswith(("function", "custom")) else kind)
        parts.append(Part("call", arguments, name, str(call_id or ""), index))
    return parts


def generation_of(
    parts: Version, entries: Sequence[LogprobEntry] = (), filtered: bool = False, truncated: bool = False
) -> Generation:
    """Put a version together. Its text is what a client that joins the pieces has."""
    kinds = {part.kind for part in parts}
    written = ("text" if "text" in kinds else "transcript", "commentary")
    texts, unchecked, end = [], [], 0
    for part in parts:
        if part.kind in written:
            texts.append(part.text)
            end += len(part.text)
            if part.kind == "commentary":
                unchecked.append(Unchecked("commentary", end - len(part.text), end))
    text = "".join(texts)
    calls = tuple(ToolCall(part.id, part.name, part.text) for part in parts if part.kind == "call")
    tokens = trusted_tokens(entries, text, filtered)
    return Generation(text, tokens, calls, "refusal" in kinds, truncated, unchecked=tuple(unchecked))


def distinct(first: Generation, versions: Sequence[Version]) -> list[Generation]:
    """Return `first`, and each version that says something else. What is unknown makes `first` unreadable."""
    kinds = {part.kind for version in versions for part in version}
    is_silent = not (first.text.strip() or first.tool_calls or first.refused)
    unread = kinds & ({"unknown", "extra"} if is_silent else {"unknown"})
    listed = [Unchecked("reasoning")] * ("reasoning" in kinds) + [_UNREADABLE] * bool(unread)
    found = [_listing(first, listed)]
    # Nearly always there is one version, however often it is told.
    told = {tuple((p.kind, p.name, p.text) for p in one if p.kind != "reasoning") for one in versions} - {()}
    if (
        len(told) == (0 if is_silent else 1)
        and kinds <= {"text", "commentary", "reasoning", "call"}
        and _by_first_keys(first) is first
    ):
        return found
    known = set(_statements(first))
    for version in versions:
        whole = generation_of(version, truncated=first.truncated)
        for other in (whole, _by_first_keys(whole), *_asides(version, unread)):
            if not known.issuperset(said := list(_statements(other))):
                known.update(said)
                found.append(_listing(other, listed))
    return found


def unreadable(generation: Generation) -> Generation:
    """Return a generation that came with something which could not be read."""
    return _listing(generation, [_UNREADABLE])


def _listing(generation: Generation, parts: Sequence[Unchecked]) -> Generation:
    own = (part for part in generation.unchecked if part not in parts)
    return replace(generation, unchecked=(*parts, *own)) if parts else generation


def _read_part(part: Members | Raw, kind: Kind) -> list[Part]:
    if isinstance(part, Raw):
        plain = read(part, ANYTHING)
        return [Part(kind, str(plain))] if type(plain) in (str, int, float) else unknown(part)
    name, text = text_of(part, "type"), read(part.get("text"), TEXT)
    if is_reasoning(name):
        return [REASONING]
    found = [one for aside in _ASIDES if aside in part for one in read_text(part[aside], aside)]
    if text:
        return [Part(kind, text, logprobs=part.get("logprobs", NULL)), *found]
    if name == "refusal":
        return found or [Part("refusal"), *unknown(part)]
    is_blank = text is not None and name in ("text", "output_text")
    # Mistral cites its sources in parts of their own.
    return found if found or is_blank or name == "reference" else unknown(part)


def _asides(version: Version, unread: Iterable[Kind]) -> Iterator[Generation]:
    """Yield what a client may show in place of the text. A refusal says something only by its figures."""
    for kind in (*_ASIDES, *sorted(unread)):
        text = "".join(part.text for part in version if part.kind == kind)
        if not text:
            continue
        if kind == "transcript" or (_has_figure(text) if kind == "refusal" else is_prose(text)):
            yield Generation(text)


def _has_figure(text: str) -> bool:
    figures = (text[term.start : term.end] for term in terms(text) if term.kind == "number")
    return any(figure.lower() != "one" for figure in figures)


def _by_first_keys(generation: Generation) -> Generation:
    """Return it as a parser reads it that keeps the first of two equal keys. Scoring keeps the last."""

    if not generation.tool_calls and "{" not in generation.text:
        return generation

    def reread(text: str) -> str:
        if not (text.lstrip().startswith(("{", "[")) and has_repeated_keys(text.encode())):
            return text
        return json.dumps(json.loads(text, strict=False, object_pairs_hook=_first_of), ensure_ascii=False)

    calls = tuple(replace(call, arguments=reread(call.arguments)) for call in generation.tool_calls)
    text = reread(generation.text)
    is_same = (text, calls) == (generation.text, generation.tool_calls)
    return generation if is_same else Generation(text, tool_calls=calls)


def _first_of(pairs: list[tuple[str, object]]) -> dict[str, object]:
    return dict(pairs) | dict(reversed(pairs))


def _statements(generation: Generation) -> Iterator[object]:
    """Yield what it says, apart from its commentary and its spacing."""
    text = generation.text
    for part in reversed(generation.unchecked):
        if part.span:
            text = text[: part.span.start] + text[part.span.end :]
    if text.strip():
        yield " ".join(text.split())
    for call in generation.tool_calls:
        yield call.name, _SPACING.sub(r"\1", call.arguments)


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value:
        yield value
