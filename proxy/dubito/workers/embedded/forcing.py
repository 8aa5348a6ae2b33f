"""Teacher forcing: the logprobs and hidden states of given texts, as if the model had written them."""

from collections.abc import Generator
from typing import Any

import torch
from transformers import DynamicCache

from dubito.core.errors import ApiError
from dubito.workers.embedded.batch import PREFILL_TOKENS
from dubito.workers.embedded.model import LoadedModel
from dubito.workers.embedded.replies import GeneratedToken, Json, logprob_entry, usage
from dubito.workers.embedded.request import ForcingRequest


def force(
    model: LoadedModel, prompt: list[int], texts: list[list[int]], request: ForcingRequest
) -> Generator[None, None, Json]:
    """Score each text after `prompt`, yielding after each forward pass so that streams flow meanwhile."""
    layers = [layer for layer in request.layers or () if layer <= model.depth]
    if max(map(len, texts)) + len(prompt) > model.context:
        raise ApiError(400, "context_length_exceeded", "A text does not fit the model's context.", "texts")
    readings = []
    for text in texts:
        cache, known = model.prefixes.resume(prompt, request.cache_salt)
        for start in range(known, len(prompt) - 1, PREFILL_TOKENS):
            _forward(model, prompt[:-1][start : start + PREFILL_TOKENS], cache, logits_to_keep=1)
            yield
        if known < len(prompt) - 1:
            model.prefixes.keep(prompt[:-1], request.cache_salt, cache)
        reading = yield from _force_text(model, [prompt[-1], *text], cache, layers)
        readings.append(reading if request.layers is not None else {"tokens": reading["tokens"]})
    return {
        "fingerprint": model.fingerprint,
        "readings": readings,
        "usage": usage(len(prompt) + sum(map(len, texts)), 0),
    }


def _force_text(
    model: LoadedModel, tokens: list[int], cache: DynamicCache, layers: list[int]
) -> Generator[None, None, Json]:
    """`tokens` are the prompt's last and then the text's. Each but the last predicts the next."""
    logprobs: list[float] = []
    entropies: list[float] = []
    sums = []
    for start in range(0, len(tokens), PREFILL_TOKENS):
        output = _forward(model, tokens[start : start + PREFILL_TOKENS], cache, output_hidden_states=True)
        predicted = tokens[start + 1 : start + 1 + PREFILL_TOKENS]
        table = output.logits[0, : len(predicted)].float().log_softmax(-1)
        logprobs += table[list(range(len(predicted))), predicted].tolist()
        entropies += torch.special.entr(table.exp()).sum(-1).tolist()
        states = torch.cat(output.hidden_states).float()
        sums.append(states[layers, : len(predicted)].sum(1))
        yield
    names = model.vocabulary
    return {
        "tokens": [
            logprob_entry(GeneratedToken(names.data(token), names.name(token), logprob))
            for token, logprob in zip(tokens[1:], logprobs, strict=True)
        ],
        "entropies": entropies,
        "means": (torch.stack(sums).sum(0) / len(logprobs)).tolist(),
        "last": states[model.depth // 2, -1].tolist(),
    }


def _forward(model: LoadedModel, tokens: list[int], cache: DynamicCache, **options: object) -> Any:
    given = torch.tensor([tokens], device=model.network.device)
    return model.network(input_ids=given, use_cache=True, **{model.cache_argument: cache}, **options)
