"""Load a chat model, running no code that comes with it, and turn requests into its prompts."""

import hashlib
import inspect
import re
import sys
from collections import deque
from pathlib import Path
from typing import Any

import torch
import transformers
from jinja2 import TemplateError
from torch import Tensor
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DynamicCache,
    DynamicLayer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from dubito.core.errors import ApiError, SetupError
from dubito.workers.embedded.request import ChatRequest, CompletionRequest, ForcingRequest
from dubito.workers.failures import first_line

# Byte-level vocabularies spell printable bytes as themselves, and the others, in order, from U+0100 on.
_PRINTABLE = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
_HIDDEN = [byte for byte in range(256) if byte not in _PRINTABLE]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {chr(256 + i): byte for i, byte in enumerate(_HIDDEN)}

_FALLBACK_BYTE = re.compile(r"<0x([0-9A-F]{2})>")

# At 80 KB a token, a 360M model keeps 650 MB.
MAX_KEPT_TOKENS = 8192

# For a model whose config states none.
_ASSUMED_CONTEXT = 4096
# Far above what any text averages. It spares tokenizing megabytes only to refuse them.
_MAX_CHARACTERS_PER_TOKEN = 64
_FINGERPRINTED_VALUES = 256


class Vocabulary:
    """The bytes behind each token. `decode` cannot give them: it turns half a character into U+FFFD."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self._names = {token: name for name, token in tokenizer.get_vocab().items()}
        self._added = tokenizer.added_tokens_decoder
        self._byte_level = tokenizer.convert_tokens_to_string(["a", "Ġ", "a"]) == "a a"

    def name(self, token: int) -> str:
        # A model's output layer is often padded beyond its vocabulary.
        return self._names.get(token, "")

    def data(self, token: int) -> bytes:
        name = self.name(token)
        if not self._byte_level and (fallback := _FALLBACK_BYTE.fullmatch(name)):
            return bytes.fromhex(fallback[1])
        if token in self._added and self._added[token].special:
            return b""
        if not self._byte_level:
            return name.replace("▁", " ").encode()
        if token in self._added or not all(letter in _BYTE_OF for letter in name):
            return name.encode()
        return bytes(_BYTE_OF[letter] for letter in name)


class PrefixCache:
    """Recent prompts' KV caches, since an answer, its samples and its white-box calls all begin alike.

    For the generation thread alone. A cache's tensors never change in place, so they can be shared.
    """

    def __init__(self, config: PreTrainedConfig) -> None:
        self._config = config
        self._kept: deque[tuple[str, list[int], list[tuple[Tensor, Tensor]]]] = deque()

    def resume(self, tokens: list[int], salt: str) -> tuple[DynamicCache, int]:
        """A cache for as many of `tokens` as are known, and that number. The last is always left to read."""
        cache = DynamicCache(config=self._config)
        known = ((_shared(kept, tokens[:-1]), layers) for own, kept, layers in self._kept if own == salt)
        count, layers = max(known, key=lambda found: found[0], default=(0, []))
        for at, (keys, values) in enumerate(layers if count else ()):
            cache.update(keys[..., :count, :], values[..., :count, :], at)
        return cache, count

    def keep(self, tokens: list[int], salt: str, cache: DynamicCache) -> None:
        layers: list[Any] = list(cache.layers)
        # Sliding windows and recurrent states cannot be cut back.
        if all(type(layer) is DynamicLayer for layer in layers):
            others = (entry for entry in self._kept if entry[:2] != (salt, tokens))
            self._kept = deque([*others, (salt, tokens, [(layer.keys, layer.values) for layer in layers])])
        while sum(len(kept) for _, kept, _ in self._kept) > MAX_KEPT_TOKENS:
            self._kept.popleft()


def _shared(one: list[int], other: list[int]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


class LoadedModel:
    """A transformers network with its tokenizer, its limits and its prefix cache."""

    def __init__(self, network: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self.network = network
        self.fingerprint = _fingerprint(network)
        """What a fitted file is bound to."""
        self.vocabulary = Vocabulary(tokenizer)
        self.tokenizer = tokenizer
        config = network.config.get_text_config()
        self.context: int = getattr(config, "max_position_embeddings", _ASSUMED_CONTEXT)
        self.depth: int = config.num_hidden_layers
        self.prefixes = PrefixCache(network.config)
        ends = network.generation_config.eos_token_id
        # transformers 5 renames this argument along the way, and will remove the old name.
        renamed = "cache" in inspect.signature(network.forward).parameters
        self.cache_argument = "cache" if renamed else "past_key_values"
        self.end_tokens = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}

    def prompt(self, request: ChatRequest | CompletionRequest) -> list[int]:
        if isinstance(request, CompletionRequest):
            return self._encode(request.text, "prompt", add_special_tokens=True)
        return self.chat_prompt([message.for_template() for message in request.messages])

    def continuations(self, request: ForcingRequest) -> tuple[list[int], list[list[int]]]:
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
    """Hash some values of every weight, for a digest that holds under any name, device and precision."""
    digest = hashlib.sha256()
    for weight in network.parameters():
        values = weight.detach().flatten()
        spread = values[:: max(1, len(values) // _FINGERPRINTED_VALUES)]
        digest.update(spread.to(torch.bfloat16).float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def load(name: str) -> LoadedModel:
    """Load a model from a folder or from Hugging Face, or raise `SetupError`."""
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    folder = Path(name).expanduser()
    if folder.is_dir() and not (folder / "config.json").is_file():
        raise SetupError(f"the folder {name} holds no transformers model: it has no config.json")
    if not folder.is_dir() and name.startswith(("/", ".", "~")):
        raise SetupError(f"there is no folder {name}")
    try:
        # A model that is on disk starts at once, and without a network.
        return _read_model(str(folder) if folder.is_dir() else name, offline=True)
    except (OSError, ValueError, SetupError) as error:
        if folder.is_dir():
            raise SetupError(f"cannot load {name}: {first_line(error)}") from error
    try:
        print(f"Downloading {name} from Hugging Face, once.", file=sys.stderr)
        return _read_model(name, offline=False)
    except (OSError, ValueError, SetupError) as error:
        raise SetupError(f"cannot load {name}: {first_line(error)}") from error


def _read_model(source: str, offline: bool) -> LoadedModel:
    progress = (
        transformers.logging.disable_progress_bar if offline else transformers.logging.enable_progress_bar
    )
    progress()  # type: ignore[no-untyped-call]
    # The tokenizer comes first, so that a model that cannot chat is refused before its weights are fetched.
    tokenizer = AutoTokenizer.from_pretrained(source, local_files_only=offline, trust_remote_code=False)
    if not tokenizer.chat_template:
        raise SetupError("it has no chat template, so choose an instruction-tuned model")
    device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    network = AutoModelForCausalLM.from_pretrained(
        source,
        local_files_only=offline,
        trust_remote_code=False,
        use_safetensors=True,
        # Most CPUs emulate half precision, several times slower.
        dtype=torch.float32 if device == "cpu" else "auto",
    )
    return LoadedModel(network.to(device), tokenizer)
