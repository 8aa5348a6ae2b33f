"""What one choice says, read from a whole message or from a stream's deltas."""

from collections.abc import Sequence
from io import StringIO

from msgspec import Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from dubito.core.generation import Generation
from dubito.wire.objects import (
    INTEGER,
    NULL,
    TEXT,
    Members,
    is_empty,
    is_object,
    is_set,
    items,
    members,
    object_in,
    read,
)
from dubito.wire.parts import (
    REASONING,
    Part,
    Version,
    distinct,
    generation_of,
    is_reasoning,
    read_call,
    read_text,
    unknown,
)
from dubito.wire.tokens import LogprobEntry, read_entries

_LABELS = frozenset({"role", "name", "index", "channel"})
_ABOUT_A_CHOICE = frozenset({"index", "finish_reason", "logprobs"})


class _PlainMessage(Struct, forbid_unknown_fields=True, gc=False):
    """Nearly every message is only text, and that case is worth a short cut."""

    content: str | None = None
    role: str | None = None
    refusal: None = None
    tool_calls: None = None
    reasoning: None = None
    reasoning_content: None = None
    annotations: tuple[()] | None = None


_PLAIN = Decoder(_PlainMessage)


class ChoiceDraft:
    """One choice as it is put together. Its `delta`, its `message` and its `text` each make a version."""

    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self.text = StringIO()
        """What its pieces of text add up to."""
        self.others: list[Raw] = []
        """Its deltas that are more than text."""
        self._deltas: list[Part] = []
        self._message: list[Part] = []
        self._text: list[Part] = []
        self._entries: list[LogprobEntry] = []
        # The same, with a blank entry for each piece of text that had none.
        self._padded: list[LogprobEntry] = []
        self._is_recognised = False
        self._strange: Members = {}

    def add(self, choice: Members) -> bool:
        """Take in a choice, and say whether it adds a piece for a reader to see."""
        delta = read(choice.get("delta"), _PLAIN)
        if delta and delta.content and "text" not in choice and "message" not in choice:
            text, is_seen, self._is_recognised = delta.content, True, True
            self._deltas.append(Part("text", text))
        else:
            text, is_seen = self._add_parts(choice)
            self.others += [choice["delta"]] if not delta and is_set(choice.get("delta")) else []
        self.text.write(text)
        entries = read_entries(choice["logprobs"], text) if is_set(choice.get("logprobs")) else []
        self._entries += entries
        self._padded += entries or [LogprobEntry(text)]
        if (reason := choice.get("finish_reason", NULL)) != NULL:
            self.finish_reason = read(reason, TEXT) or self.finish_reason
        return is_seen

    def versions(self) -> list[Version]:
        """Return what its fields say, with first the one that most clients read."""
        strange = [] if self._is_recognised else unknown(self._strange, "extra")
        found = [
            self._deltas and _joined(self._deltas),
            self._message,
            self._text and _joined(self._text),
            strange,
        ]
        said: list[Version] = [parts for parts in found if parts]
        return sorted(said, key=lambda parts: not _has_answer(parts)) if len(said) > 1 else said

    def generations(self, filtered: bool, others: Sequence[Version] = ()) -> list[Generation]:
        """Return its answer, and any of its own or these other versions that differ from it."""
        versions = self.versions() or [[]]
        text = _text_in(versions[0])
        # Padding marks gaps exactly, unless the logprobs only ran ahead of their text.
        padded = [entry for entry in self._padded if entry.token or entry.logprob is not None]
        has_gaps = len(padded) > len(self._entries) and "".join(e.token for e in padded).startswith(text)
        runs_ahead = has_gaps and "".join(entry.token for entry in self._entries).startswith(text)
        entries = padded if has_gaps and not runs_ahead else self._entries
        first = generation_of(versions[0], entries, filtered, self.finish_reason == "length")
        if self.finish_reason == "content_filter" and not first.text:
            first = replace(first, refused=True)
        return distinct(first, [*versions, *others])

    def _add_parts(self, choice: Members) -> tuple[str, bool]:
        """Return the text that its logprobs are for, and whether it has anything for a reader to see."""
        if choice.keys().isdisjoint(("delta", "text", "message")):
            self._strange |= {name: choice[name] for name in choice.keys() - _ABOUT_A_CHOICE}
            return "", False
        self._is_recognised = True
        self._deltas += (delta := _read_message(choice.get("delta")))
        self._text += (written := read_text(choice.get("text")))
        if whole := _read_message(choice.get("message")):
            self._add_message(whole)
        text = _text_in(delta or written or (() if "delta" in choice else whole))
        return text, bool(text) or _has_answer(delta)

    def _add_message(self, parts: list[Part]) -> None:
        """In a stream, a `message` holds all the text so far, or on other servers the next piece."""
        if self._message and _text_in(parts).startswith(_text_in(self._message)):
            self._message = [part for part in self._message if part.kind != "text" and part not in parts]
        self._message += parts


def read_choices(value: Raw | None) -> list[Members]:
    """Split `choices`. One that is no object is taken for a text."""
    return [{"text": one} if isinstance(one, Raw) else one for one in items(value)]


def _read_message(value: Raw | None) -> list[Part]:
    if value is None or not is_object(value):
        return read_text(value)
    if plain := read(value, _PLAIN):
        return [Part("text", plain.content)] if plain.content else []
    parts = []
    for name, member in members(value).items():
        if name == "content":
            parts += read_text(member)
        elif name in _LABELS or is_empty(member):
            continue
        elif name == "refusal":
            parts += [Part("refusal")] if bytes(member) == b"true" else read_text(member, "refusal")
        elif name in ("tool_calls", "function_call"):
            parts += [part for call in items(member) for part in _read_call(call, name == "function_call")]
        elif name == "audio" and is_object(member):
            audio = members(member)
            parts += read_text(audio.get("transcript"), "transcript")
            parts += [Part("extra")] * is_set(audio.get("data"))
        else:
            parts += [REASONING] if is_reasoning(name) else unknown(member, "extra")
    return parts


def _read_call(call: Members | Raw, is_legacy: bool) -> list[Part]:
    if isinstance(call, Raw) or not call:
        return unknown(call)
    return read_call(call, -1 if is_legacy else read(call.get("index"), INTEGER))


def _joined(deltas: list[Part]) -> list[Part]:
    """Return the parts of a stream with the pieces of each call as one."""
    if {part.kind for part in deltas} == {"text"}:
        return [Part("text", _text_in(deltas))]
    calls: list[list[Part]] = []
    by_index: dict[int | None, list[Part]] = {}
    for piece in (part for part in deltas if part.kind == "call"):
        call = by_index.get(piece.index)
        if call is None or _begins_another(call, piece):
            calls.append(call := [])
        call.append(piece)
        by_index[piece.index] = by_index[None] = call
    whole = (
        Part(
            "call",
            "".join(piece.text for piece in call),
            "".join(dict.fromkeys(piece.name for piece in call)),
            next((piece.id for piece in call if piece.id), ""),
        )
        for call in calls
    )
    return [*(part for part in deltas if part.kind != "call"), *whole]


def _begins_another(call: list[Part], piece: Part) -> bool:
    """Gemini streams whole calls with no index, or with the same one."""
    is_new = bool(piece.id) and piece.id != call[0].id
    if piece.index is None and is_new:
        return True
    opens = is_new or piece.text.startswith("{")
    return bool(piece.name) and opens and object_in("".join(p.text for p in call).encode()) is not None


def _text_in(parts: Version) -> str:
    return "".join([part.text for part in parts if part.kind == "text"])


def _has_answer(parts: Version) -> bool:
    return any(part.kind in ("text", "call", "transcript", "refusal") for part in parts)
