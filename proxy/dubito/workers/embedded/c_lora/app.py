"""A fitted classifier's routes: chat completions whose answer is a label, and the draws behind them."""

import asyncio
import logging
import random
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

from msgspec import Meta, Struct, json
from msgspec.structs import replace
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from torch import Tensor

from dubito.core.errors import ApiError
from dubito.wire.sse import data_event
from dubito.workers.embedded.batch import sample_token
from dubito.workers.embedded.c_lora.classifier import Classifier, mean_of
from dubito.workers.embedded.replies import ChatBuilder, ChoiceDelta, GeneratedToken, TokenBuffer, usage
from dubito.workers.embedded.request import ChatMessage, ChatRequest, parse
from dubito.workers.embedded.scheduler import GENERATION_FAILED
from dubito.workers.serving import model_routes, not_found, post_route

log = logging.getLogger(__name__)

KEPT_TEXTS = 256
_FINGERPRINT = "dubito-c-lora"


class InputDraws(Struct, frozen=True):
    prompt_tokens: int
    logprobs: Tensor
    """By draw and label."""


class DrawCache:
    """Computes a text's draws off the event loop, once for its answer, its samples and its signals."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self._kept: OrderedDict[tuple[str, str], InputDraws] = OrderedDict()
        # Callers queue at the lock, where one that leaves costs nothing and a twin finds its result kept.
        self._turn = asyncio.Lock()
        # A pass outlives a caller who leaves, and two at once would run each other's hooks.
        self._thread = ThreadPoolExecutor(1, "c-lora")

    async def draw(self, text: str, salt: str = "") -> InputDraws:
        """Return the draws for `text`. Different salts share nothing, so none can time another's texts."""
        key = (text, salt)
        if key not in self._kept:
            async with self._turn:
                if key not in self._kept:
                    self._kept[key] = await asyncio.wrap_future(self._thread.submit(self._compute, text))
        self._kept.move_to_end(key)
        if len(self._kept) > KEPT_TEXTS:
            self._kept.popitem(last=False)
        return self._kept[key]

    def _compute(self, text: str) -> InputDraws:
        prompt = self._classifier.prompt(text)
        try:
            return InputDraws(len(prompt), self._classifier.draws(prompt))
        except RuntimeError:  # Out of memory, most likely.
            log.exception("The embedded model failed")
            raise ApiError(*GENERATION_FAILED) from None


class _DrawsRequest(Struct, frozen=True):
    messages: Annotated[list[ChatMessage], Meta(min_length=1)]
    cache_salt: str = ""


def serve_classifier(name: str, classifier: Classifier) -> Starlette:
    """Return the app that serves `classifier` as the model `name`."""
    cache, labels = DrawCache(classifier), classifier.task.labels

    async def chat(body: bytes) -> Response:
        request = parse(body, ChatRequest)
        drawn = await cache.draw(_input(request.messages), request.cache_salt)
        deltas = _answers(labels, mean_of(drawn.logprobs), request)
        reply, used = ChatBuilder(request, name, _FINGERPRINT), usage(drawn.prompt_tokens, request.n)
        if not request.stream:
            return Response(json.encode(reply.whole(deltas, used)), media_type="application/json")
        chunks = [*reply.opening(), *(chunk for delta in deltas for chunk in reply.chunks(delta))]
        if request.stream_options.include_usage:
            chunks.append(reply.usage_chunk(used))
        events = map(data_event, (*map(json.encode, chunks), b"[DONE]"))
        return Response(b"".join(events), media_type="text/event-stream")

    async def draws(body: bytes) -> Response:
        request = parse(body, _DrawsRequest)
        drawn = await cache.draw(_input(request.messages), request.cache_salt)
        return JSONResponse({"labels": labels, "draws": drawn.logprobs.exp().tolist()})

    routes = [
        post_route("/chat/completions", chat),
        post_route("/draws", draws),
        *model_routes(name),
    ]
    message = "A C-LoRA classifier serves only POST /chat/completions, POST /draws and GET /models."
    return Starlette(routes=routes, exception_handlers=not_found(message))


def _input(messages: Sequence[ChatMessage]) -> str:
    asked = [message for message in messages if message.role == "user"]
    if not asked or not (text := asked[-1].for_template()["content"].strip()):
        message = "A C-LoRA classifier labels the last user message, and it is missing or empty."
        raise ApiError(400, "invalid_value", message, "messages")
    return text


def _answers(labels: Sequence[str], logprobs: Tensor, request: ChatRequest) -> list[ChoiceDelta]:
    """A label is one token, however the model would spell it."""
    tokens = [
        GeneratedToken(label.encode(), label, lp) for label, lp in zip(labels, logprobs.tolist(), strict=True)
    ]
    likeliest = tuple(sorted(tokens, key=lambda token: -token.logprob)[: request.top_logprobs])
    chances = random.Random(None if request.seed is None else str(request.seed))
    deltas = []
    for index in range(request.n):
        token = replace(tokens[sample_token(logprobs, request, chances.random())], alternatives=likeliest)
        deltas.append(TokenBuffer(index, request.stops).add(token, "stop"))
    return list(filter(None, deltas))
