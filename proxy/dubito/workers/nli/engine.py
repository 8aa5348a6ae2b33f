"""Choose how to run a model: the fastest way that is seen to agree with transformers on this machine."""

import logging
import platform
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from dubito.workers.nli.deberta import Deberta, is_deberta_v3
from dubito.workers.nli.int8 import Int8Linear

log = logging.getLogger(__name__)

Forward = Callable[..., Tensor]

ENGINES: dict[str, Callable[[Any, int], Forward]] = {
    "int8": lambda network, window: Deberta(network, window, Int8Linear),
    "float32": Deberta,
    "transformers": lambda network, _: lambda **inputs: network(**inputs).logits,
}

# Rounding to int8 moves a probability by about 0.01. A broken kernel moves it by far more than this.
_TOLERANCE = 0.1


@torch.inference_mode()
def fastest_engine(network: Any, window: int, probe: Mapping[str, Tensor]) -> tuple[str, Forward]:
    """The fast engines reach into torch and transformers, so another version or CPU may not suit them."""
    reference = ENGINES["transformers"](network, window)
    expected = reference(**probe).softmax(-1)
    for name in _candidates(network):
        try:
            forward = ENGINES[name](network, window)
            if torch.allclose(forward(**probe).softmax(-1), expected, atol=_TOLERANCE):
                return name, forward
            reason = "it disagrees with transformers"
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            reason = str(error).partition("\n")[0]
        log.warning("The nli judge cannot use its %s engine here, and will be slower: %s", name, reason)
    return "transformers", reference


def _candidates(network: Any) -> list[str]:
    # A GPU is quick as it is, and would wait on the fast engines' many small operations.
    if network.device.type != "cpu" or not is_deberta_v3(network.config):
        return []
    return ["int8", "float32"] if platform.machine().lower() in {"x86_64", "amd64"} else ["float32"]
