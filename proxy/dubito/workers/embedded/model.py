"""A loaded model, and how a request becomes its prompt."""

import hashlib
import inspect

import torch
from jinja2 import TemplateError
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from dubito.core.errors import ApiError
from dubito.workers.embedded.prefixes import Prefixes
from dubito.workers.embedded.request import ChatRequest, CompletionRequest, ReadingRequest
from dubito.workers.embedded.vocabulary import Vocabulary

# For a model whose config states none.
_ASSUMED_CONTEXT = 4096
# Far above what any text averages. It spares tokenizing megabytes only to refuse them.
_MAX_CHARACTERS_PER_TOKEN = 64
_FINGERPRINTED_VALUES = 256


class Model:
    def __init__(self, network: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self.network = network
        self.fingerprint = _fingerprint(network)
        """What a fitted file is bound to."""
        self.vocabulary = Vocabulary(tokenizer)
        self.tokenizer = tokenizer
        config = network.config.get_text_config()
        self.context: int = getattr(config, "max_position_embeddings", _ASSUMED_CONTEXT)
        self.depth: int = config.num_hidden_layers
        self.prefixes = Prefixes(network.config)
        ends = network.generation_config.eos_token_id
        # transformers 5 renames this argument along the way, and will remove the old name.
        renamed = "cache" in inspect.signature(network.forward).parameters
        self.cache_argument = "cache" if renamed else "past_key_values"
        self.end_tokens = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}

    def prompt(self, request: ChatRequest | CompletionRequest) -> list[int]:
        if isinstance(request, CompletionRequest):
            return self._encode(request.text, "prompt", add_special_tokens=True)
        return self.chat_prompt([message.for_template() for message in request.messages])

    def continuations(self, request: ReadingRequest) -> tuple[list[int], list[list[int]]]:
        """The prompt, and the tokens with which each text would follow it."""
        is_chat = request.prompt is None
        before = request.prompt or self._templated([message.for_template() for message in request.messages])
        prompt = self._encode(before, "messages", add_special_tokens=not is_chat)

        def following(text: str) -> list[int]:
            whole = self._encode(before + text, "texts", add_special_tokens=not is_chat)
            if whole[: len(prompt)] == prompt and len(whole) > len(prompt):
                return whole[len(prompt) :]
            return self._encode(text, "texts", add_special_tokens=False)  # A token spans the seam.

        return prompt, [following(text) for text in request.texts]

    def chat_prompt(self, turns: list[dict[str, str]]) -> list[int]:
        return self._encode(self._templated(turns), "messages", add_special_tokens=False)

    def _templated(self, turns: list[dict[str, str]]) -> str:
        try:
            text = self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        except TemplateError as error:
            message = f"The model's chat template refuses these 'messages': {error}"
            raise ApiError(400, "invalid_value", message, "messages") from None
        return str(text)

    def _encode(self, text: str, param: str, add_special_tokens: bool) -> list[int]:
        longest = self.context * _MAX_CHARACTERS_PER_TOKEN
        tokens: list[int] = self.tokenizer.encode(text[:longest], add_special_tokens=add_special_tokens)
        if len(text) > longest or len(tokens) >= self.context:
            message = f"'{param}' does not fit the model's maximum context length of {self.context} tokens."
            raise ApiError(400, "context_length_exceeded", message, param)
        if not tokens:
            raise ApiError(400, "invalid_value", f"'{param}' is empty.", param)
        return tokens


def _fingerprint(network: PreTrainedModel) -> str:
    """Of some values from every weight, so that it is the same under any name, device and precision."""
    digest = hashlib.sha256()
    for weight in network.parameters():
        values = weight.detach().flatten()
        spread = values[:: max(1, len(values) // _FINGERPRINTED_VALUES)]
        digest.update(spread.to(torch.bfloat16).float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]
