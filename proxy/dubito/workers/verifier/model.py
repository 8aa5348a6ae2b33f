"""The trained verifier: does a context support a claim, contradict it, or not speak of it? English only.

A prediction depends on the question, the passages, the claim and the text before it, and on no other claim.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from msgspec import Struct
from numpy.typing import NDArray
from tokenizers import Tokenizer

from dubito.core.generation import Span
from dubito.workers.verifier.encoding import ClaimText, ContextIndex, Encoded, EncodedPart, Quote

# An excerpt's keys and values take about 4 MB.
_REMEMBERED_EXCERPTS = 12
_MEMORY = ("keys", "values", "biases")

_Floats = NDArray[np.float32]


class Prediction(Struct, frozen=True):
    """The three probabilities sum to 1. A sentence that asserts nothing counts as supported."""

    supported: float
    contradicted: float
    not_found: float
    quote: Quote | None
    """None when the context shares no term with the claim."""
    doubtful: Span
    """The words of the claim that are most in doubt. Always given, so read it only for a doubted claim."""


class VerifierModel:
    """The network in `folder`. It remembers the excerpts that it read last, so keep it to one thread."""

    def __init__(self, folder: Path | str, threads: int = 1) -> None:
        self.tokenizer = Tokenizer.from_str((Path(folder) / "tokenizer.json").read_text(encoding="utf-8"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Every run has another shape, so planned or pooled buffers would only pile up.
        options.enable_mem_pattern = options.enable_cpu_mem_arena = False
        self._session = onnxruntime.InferenceSession(
            Path(folder) / "model.onnx", options, ["CPUExecutionProvider"]
        )
        self._no_memory = {
            entry.name: np.zeros([size if isinstance(size, int) else 0 for size in entry.shape], np.float32)
            for entry in self._session.get_inputs()
            if entry.name.startswith(_MEMORY)
        }
        self._memory = lru_cache(_REMEMBERED_EXCERPTS)(self._read)

    def verify(self, question: str, passages: Iterable[str], claims: Iterable[ClaimText]) -> list[Prediction]:
        context = ContextIndex(passages, self.tokenizer)
        return self.run([context.encode(question, claim) for claim in claims])

    def run(self, claims: Sequence[Encoded]) -> list[Prediction]:
        # One at a time: int8 scales activations by their range, so claims would move each other's scores.
        return [
            min(
                (self._judge(encoded.claim, part) for part in encoded.parts),
                key=lambda verdict: verdict.supported,
            )
            for encoded in claims
        ]

    def _read(self, excerpt: tuple[int, ...]) -> list[_Floats]:
        size = len(excerpt)
        inputs = {
            "tokens": np.array(excerpt, np.int64),
            "marks": np.zeros((size, 3), np.int64),
            "matches": np.zeros((size, 0), np.float32),
            "relevance": np.zeros(0, np.float32),
            **self._no_memory,
        }
        return list(self._session.run([f"new_{name}" for name in self._no_memory], inputs))

    def _judge(self, claim: str, part: EncodedPart) -> Prediction:
        memories = zip(self._no_memory.values(), *map(self._memory, part.excerpts), strict=True)
        inputs = {
            "tokens": part.tokens,
            "marks": part.marks,
            "matches": part.matches,
            "relevance": part.relevance,
            **{
                name: np.concatenate(arrays, axis=1)
                for name, arrays in zip(self._no_memory, memories, strict=True)
            },
        }
        chances, doubts = self._session.run(["chances", "doubts"], inputs)
        supported, contradicted, not_found = chances.tolist()
        return Prediction(
            supported, contradicted, not_found, part.quote, doubtful_span(claim, part.offsets, doubts)
        )


def doubtful_span(claim: str, offsets: NDArray[np.int64], doubts: _Floats) -> Span:
    """The run of tokens whose doubt most exceeds half of the peak, widened to whole words."""
    own = offsets[:, 1] > offsets[:, 0]
    if not own.any():
        return Span(0, len(claim))
    offsets, doubts = offsets[own], doubts[own]
    sums = np.concatenate([[0], np.cumsum(doubts - doubts.max() / 2)])
    last = int(np.argmax((sums - np.minimum.accumulate(sums))[1:]))
    first = int(np.argmin(sums[: last + 1]))
    start, end = int(offsets[first, 0]), int(offsets[last, 1])
    start = end - len(claim[start:end].lstrip())
    while 0 < start < end and claim[start - 1 : start + 1].isalnum():
        start -= 1
    while end < len(claim) and claim[end - 1 : end + 1].isalnum():
        end += 1
    return Span(start, end)
