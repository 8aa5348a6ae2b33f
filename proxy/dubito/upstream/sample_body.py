"""The request for a sample: the client's, less whatever would fake agreement or leave a trace."""

from msgspec import Raw, Struct

from dubito.core.backend import Backend
from dubito.wire.api import Request
from dubito.wire.objects import Members, raw

# Two, so that a token of probability 1 can be told from a placeholder.
SAMPLE_TOP_LOGPROBS = 2

_NARROWING = ("top_p", "top_k", "min_p", "top_a", "typical_p", "top_n_sigma", "mirostat", "samplers")
_SEARCHING = ("best_of", "use_beam_search", "do_sample", "prediction")
_OF_THE_CLIENTS_REPLY = ("stream", "stream_options", "store", "metadata", "prompt_logprobs", "request_id")
_OUR_OWN = ("n", "seed", "random_seed", "temperature", "logprobs", "top_logprobs", "include")
_LENGTHS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict")
_DROPPED = frozenset(_NARROWING + _SEARCHING + _OF_THE_CLIENTS_REPLY + _OUR_OWN + _LENGTHS)


class SampleSettings(Struct, frozen=True):
    count: int
    temperature: float
    seed: int
    length: int
    top_logprobs: int


def shaping_members(body: Members) -> Members:
    """Requests that are equal in these have the same samples."""
    return {name: value for name, value in body.items() if name not in _DROPPED or name in _LENGTHS}


def sample_body(
    request: Request, backend: Backend, settings: SampleSettings, refused: frozenset[str]
) -> Members:
    body = {name: value for name, value in request.body.items() if name not in _DROPPED}
    if "tuning" not in refused:
        body |= {name: raw(value) for name, value in backend.sample_fields.items() if name not in body}
    if settings.count > 1:
        body["n"] = raw(settings.count)
    if "temperature" not in refused:
        body["temperature"] = raw(settings.temperature)
    if "seed" not in refused:
        body["seed"] = raw(settings.seed)
    if "logprobs" not in refused:
        body |= request.api.logprob_fields({}, settings.top_logprobs, backend.logprobs_as_count)
    if "room" not in refused:
        body[length_field(request, backend, "length" in refused)] = raw(settings.length)
    # The Responses API stores by default. Elsewhere, `store` may be unknown to the server.
    if request.api.path == "/responses" or "store" in request.body:
        body["store"] = Raw(b"false")
    return body


def length_field(request: Request, backend: Backend, usual_is_refused: bool) -> str:
    if request.api.path != "/chat/completions":
        return request.api.length_field
    newer = "max_completion_tokens"
    usual = backend.length_field or (newer if newer in request.body else "max_tokens")
    if not usual_is_refused:
        return usual
    return "max_tokens" if usual == newer else newer
