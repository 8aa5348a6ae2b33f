"""The adapter's file: safetensors, with what it was fitted for in its metadata."""

import hashlib
from pathlib import Path

import msgspec
from msgspec import Struct
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from dubito.core.errors import SetupError
from dubito.workers.embedded.c_lora.classifier import Classifier, Task
from dubito.workers.embedded.model import load

FILE_NAME = "c-lora.safetensors"
FORMAT_VERSION = 1
_FIT_AGAIN = "run dubito fit c-lora again"


class _AdapterMetadata(Struct):
    format_version: int


def encode(classifier: Classifier, base: str) -> bytes:
    """Return the adapter's file. `base` is the name or folder that its model will be loaded from."""
    tensors = {name: tensor.cpu() for name, tensor in classifier.state_dict().items()}
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "model": base,
        "fingerprint": classifier.model.fingerprint,
        "task": msgspec.json.encode(classifier.task).decode(),
    }
    return save(tensors, metadata | {"checksum": _checksum(metadata, tensors)})


def load_classifier(path: Path) -> Classifier:
    """Load an adapter's file onto its base model, or raise `SetupError`."""
    metadata, tensors = _read(path)
    base = metadata["model"]
    try:
        model = load(base)
    except SetupError as error:
        raise SetupError(f"{path} needs its base model, but {error}") from error
    if model.fingerprint != metadata["fingerprint"]:
        raise SetupError(
            f"{path} was fitted on other weights than {base} has now. Restore them, or {_FIT_AGAIN}"
        )
    classifier = Classifier(model, msgspec.json.decode(metadata["task"], type=Task))
    classifier.load_state_dict(tensors)
    return classifier


def _read(path: Path) -> tuple[dict[str, str], dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            metadata, names = file.metadata() or {}, file.keys()
            tensors = {name: file.get_tensor(name).float() for name in names}
        version = msgspec.convert(metadata, _AdapterMetadata, strict=False).format_version
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror or error}") from None
    except (SafetensorError, msgspec.ValidationError) as error:
        raise SetupError(f"{path} is damaged, or is not from dubito fit c-lora: {error}") from None
    if version > FORMAT_VERSION:
        raise SetupError(f"{path} was written by a newer Dubito. Upgrade, or {_FIT_AGAIN}")
    if metadata.pop("checksum", None) != _checksum(metadata, tensors):
        raise SetupError(f"{path} is damaged: its checksum does not match. Copy it anew, or {_FIT_AGAIN}")
    return metadata, tensors


def _checksum(metadata: dict[str, str], tensors: dict[str, Tensor]) -> str:
    """safetensors notices a file that is cut short, but not a changed weight."""
    digest = hashlib.sha256(msgspec.json.encode(metadata, order="sorted"))
    for name, tensor in sorted(tensors.items()):
        digest.update(msgspec.json.encode([name, list(tensor.shape)]) + tensor.numpy().tobytes())
    return digest.hexdigest()
