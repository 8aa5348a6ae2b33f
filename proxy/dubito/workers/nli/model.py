"""The NLI and embedding models. This imports torch, so only the judge's own process may import it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial

import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from starlette.applications import Starlette
from transformers.utils import logging as transformers_logging

from dubito.core.errors import SetupError
from dubito.core.judging import Pair, Relation
from dubito.workers.failures import first_line
from dubito.workers.nli.engine import ENGINES, fastest_engine
from dubito.workers.nli.service import create_app

EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 512
QUESTION_TOKENS = 64
CPU_STEP_TOKENS = 512
GPU_STEP_TOKENS = 16_384

# Starting a batch costs about as much as this share of a step, so less padding is not worth a second batch.
_PADDING_SHARE = 1 / 4
_CHARACTERS_PER_TOKEN = 4
# Text beyond this cannot fit the window, and is cut before the tokenizer spends time on it.
_TEXT_CHARACTERS = 10 * MAX_TOKENS

_PROBE = (
    Pair("What is the capital of France?", "It is Paris.", "Paris"),
    Pair("", "The bridge opened in 1912.", "The bridge opened in 1914."),
    Pair("", "A man is eating.", "A man is eating pizza with his sister."),
)


def serve(name: str) -> Starlette:
    """Return the judge's app, with the NLI model `name` loaded."""
    return create_app(NliModel(name), EmbeddingModel().embed)


class NliModel:
    """A cross-encoder that judges pairs. `engine` is one of `ENGINES`, by default the fastest that works."""

    def __init__(self, name: str, engine: str | None = None, question_tokens: int = QUESTION_TOKENS) -> None:
        encoder = _load(name)
        network = encoder.model
        assert network is not None
        self._entailment, self._contradiction = label_positions(network.config.id2label or {})
        self._device = encoder.device
        self._tokenizer = encoder.tokenizer
        self._window = min(MAX_TOKENS, self._tokenizer.model_max_length)
        self._question_tokens = question_tokens
        self.step_tokens = CPU_STEP_TOKENS if self._device.type == "cpu" else GPU_STEP_TOKENS
        network.train(False)
        if engine:
            self.engine, self._forward = engine, ENGINES[engine](network, self._window)
        else:
            probe = self._pad([self.encode(pair) for pair in _PROBE])
            self.engine, self._forward = fastest_engine(network, self._window, probe)

    def estimate_tokens(self, pair: Pair) -> int:
        question = min(len(pair.question) // _CHARACTERS_PER_TOKEN, self._question_tokens)
        texts = (len(pair.premise) + len(pair.hypothesis)) // _CHARACTERS_PER_TOKEN
        return min(2 * question + texts + 4, self._window)

    @torch.inference_mode()
    def judge(self, pairs: Sequence[Pair]) -> list[Relation]:
        encoded = [self.encode(pair) for pair in pairs]
        relations: dict[int, Relation] = {}
        for batch in batches([len(inputs["input_ids"]) for inputs in encoded], self.step_tokens):
            shares = self._forward(**self._pad([encoded[index] for index in batch])).softmax(-1)
            relations.update(zip(batch, map(self._relation, shares.tolist()), strict=True))
        return [relations[index] for index in range(len(pairs))]

    def encode(self, pair: Pair) -> Mapping[str, list[int]]:
        """Tokenize a pair. The question precedes both texts, and loses its start if they need the room."""
        texts = pair.premise[:_TEXT_CHARACTERS], pair.hypothesis[:_TEXT_CHARACTERS]
        # Joining may split a text's first word differently, so each side gets two tokens to spare.
        room = (self._window - len(self._tokenizer(*texts, verbose=False)["input_ids"])) // 2 - 2
        question = self._last_tokens(pair.question[-_TEXT_CHARACTERS:], min(room, self._question_tokens))
        sides = [f"{question} {text}" if question else text for text in texts]
        encoded: Mapping[str, list[int]] = self._tokenizer(*sides, truncation=True, max_length=self._window)
        return encoded

    def _last_tokens(self, text: str, count: int) -> str:
        if count <= 0:
            return ""
        tokens = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        offsets = tokens["offset_mapping"]
        return text[offsets[-count][0] :].lstrip() if len(offsets) > count else text

    def _pad(self, encoded: list[Mapping[str, list[int]]]) -> Mapping[str, torch.Tensor]:
        padded = self._tokenizer.pad(encoded, return_tensors="pt", verbose=False)
        return {name: tensor.to(self._device) for name, tensor in padded.items()}

    def _relation(self, shares: list[float]) -> Relation:
        contradiction = 0.0 if self._contradiction is None else shares[self._contradiction]
        return Relation(shares[self._entailment], contradiction)


def label_positions(labels: Mapping[int, str] | Mapping[str, str]) -> tuple[int, int | None]:
    """Where entailment and contradiction are. A two-class model's "not entailment" counts as neutral."""

    def find(prefix: str) -> int | None:
        return next((int(at) for at, label in labels.items() if label.lower().startswith(prefix)), None)

    entailment = find("entail")
    if entailment is None or len(labels) < 2:
        raise SetupError(
            f"not an NLI model: its labels are {', '.join(labels.values())}, "
            "and it needs 'entailment' and at least one other (see id2label in its config.json)"
        )
    return entailment, find("contradict")


def batches(lengths: Sequence[int], step_tokens: int) -> Iterator[list[int]]:
    """Indices of `lengths`, grouped so that no batch is much above a step or wastes much on padding."""
    batch: list[int] = []
    tokens = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        padding = lengths[index] * len(batch) - tokens
        if batch and (padding > step_tokens * _PADDING_SHARE or tokens > 2 * step_tokens):
            yield batch
            batch, tokens = [], 0
        batch.append(index)
        tokens += lengths[index]
    if batch:
        yield batch


def _load(name: str) -> CrossEncoder:
    """Load a cross-encoder, from disk if it is there, onto CUDA or MPS when present."""
    load: partial[CrossEncoder] = partial(CrossEncoder, name, model_kwargs={"dtype": torch.float32})
    transformers_logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        return load(local_files_only=True)
    except (OSError, ValueError):  # Not cached, or only in part.
        transformers_logging.enable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        return load()
    except (OSError, ValueError) as error:
        raise SetupError(f"the model '{name}' could not be loaded: {first_line(error)}") from error


class EmbeddingModel:
    """A sentence encoder. Few requests need it, so the first one loads it."""

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Vectors of length 1. Raises `OSError` when the model cannot be had."""
        found = self._encoder.encode(list(texts), normalize_embeddings=True, show_progress_bar=False)
        vectors: list[list[float]] = found.tolist()
        return vectors

    @cached_property
    def _encoder(self) -> SentenceTransformer:
        encoder: SentenceTransformer
        try:
            encoder = SentenceTransformer(EMBEDDING_MODEL, local_files_only=True)
        except (OSError, ValueError):  # Not cached, or only in part.
            encoder = SentenceTransformer(EMBEDDING_MODEL)
        return encoder
