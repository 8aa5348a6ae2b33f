"""How one kind of server differs from OpenAI's. Plugins register these under `dubito.backends`."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct


class Backend(Struct, frozen=True, kw_only=True):
    """What is known of a kind of server beforehand. All else is learned from its replies and refusals."""

    name: str

    hosts: tuple[str, ...] = ()
    """Glob patterns for the host names that it is found at."""
    signature: bytes | None = None
    """A regular expression that matches in the headers or the outer fields of its replies."""

    refuses: frozenset[str] = frozenset()
    """Which of `logprobs`, `n`, `seed` and `temperature` it refuses or ignores."""
    reasoning_models: str | None = None
    """A regular expression for models that refuse `logprobs` and `temperature` while they reason.

    It only saves the first failed call: refusals, and whether a model thinks, are learned without it.
    """
    refuses_logprobs_in_tool_streams: bool = False

    logprobs_as_count: bool = False
    """Chat takes `"logprobs": 5` in place of a flag and `top_logprobs`."""
    processes_logprobs: bool = False
    """Its logprobs are taken after penalties and temperature, and so look surer below 1."""
    inherits_temperature: bool = False
    """A chat call that sets no temperature gets the model's own, which may be below 1."""
    filters_logprobs: bool = False
    """Its logprobs are taken after `top_p`, `top_k` and grammars."""
    null_logprobs: bool = True
    """It writes `"logprobs": null` when none were asked for, rather than leaving the key out."""

    length_field: str | None = None
    """Where chat takes its length cap, if only one name will do."""
    sample_fields: Mapping[str, object] = {}
    """Fields to set on samples, against defaults that would make them alike."""
    stores_chats: bool = False
    """It may keep a chat call that does not say `"store": false`."""
    key_header: str = "authorization"

    white_box: Literal["vllm", "tgi", "sglang", "embedded", "c-lora"] | None = None
    """Whose protocol it speaks for scoring given text and for hidden states."""


# An unknown server may be a gateway to OpenAI.
GENERIC = Backend(name="generic", stores_chats=True)
