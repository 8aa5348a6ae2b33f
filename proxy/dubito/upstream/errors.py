"""Read a failed call: could something that Dubito added be to blame?"""

import re

from msgspec import Struct

# Servers wrap a complaint in objects, arrays or nothing at all. Its words are what they have in common.
_WORD = re.compile(rb"[A-Za-z_]+")
_READ_BYTES = 4096
# A 403 is how OpenAI refuses logprobs on reasoning models. 200 is an error inside a reply or a stream.
_REFUSALS = frozenset({200, 400, 403, 422, 501})
_OF_LOGPROBS = frozenset(
    {"logprobs", "logprob", "top_logprobs", "top_n_tokens", "n_probs", "responselogprobs"}
)
_NAMES = {
    "logprobs": _OF_LOGPROBS,
    "seed": frozenset({"seed", "random_seed"}),
    "temperature": frozenset({"temperature"}),
    "n": frozenset({"n", "n_cmpl", "candidatecount", "candidate_count", "candidates"}),
    "stream": frozenset({"stream", "stream_options", "include_usage"}),
    "store": frozenset({"store"}),
    "length": frozenset({"max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens"}),
}
_OF_ROOM = frozenset({"context", "max_new_tokens", "large", "exceeds", "exceed"})
_OF_BOUNDS = frozenset({"range", "maximum", "less", "most"})


class UpstreamError(Struct, frozen=True):
    """A failed call's status and the words of its complaint."""

    status: int
    words: frozenset[str]

    @classmethod
    def of(cls, status: int, body: bytes) -> "UpstreamError":
        text = body[:_READ_BYTES].replace(b"\\n", b" ")
        return cls(status, frozenset(word.decode().lower() for word in _WORD.findall(text)))

    @property
    def is_deliberate(self) -> bool:
        """The server turned the request down, and did none of its work."""
        if self.status == 404:  # OpenRouter, when no provider takes all parameters.
            return "parameters" in self.words
        if self.status == 413:  # A limit on tokens a minute, against which the length cap counts.
            return "tokens" in self.words
        if self.status == 200:
            return "validation" in self.words or any(self.names(field) for field in _NAMES)
        return self.status in _REFUSALS or (self.status == 500 and self.names("logprobs"))

    @property
    def is_unexplained_crash(self) -> bool:
        return self.status in (200, 500) and not self.is_deliberate and "rate" not in self.words

    @property
    def is_out_of_room(self) -> bool:
        """The length cap is over the model's own, or doesn't fit its context together with the prompt."""
        return bool(self.words & _OF_ROOM or (self.words & _OF_BOUNDS and self.names("length")))

    def names(self, field: str) -> bool:
        """Whether the complaint names this field, in any server's spelling."""
        return bool(self.words & _NAMES[field])

    def holds_for_everyone(self, field: str) -> bool:
        """Whether the field was refused for the model, and not only for the caller's key."""
        return self.names(field) and self.status != 403
