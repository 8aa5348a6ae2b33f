"""Load a chat model from a folder or from Hugging Face, running no code that comes with it."""

import sys
from pathlib import Path

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

from dubito.core.errors import SetupError
from dubito.workers.embedded.model import Model


def load(name: str) -> Model:
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    folder = Path(name).expanduser()
    if folder.is_dir() and not (folder / "config.json").is_file():
        raise SetupError(f"the folder {name} holds no transformers model: it has no config.json")
    if not folder.is_dir() and name.startswith(("/", ".", "~")):
        raise SetupError(f"there is no folder {name}")
    try:
        # A model that is on disk starts at once, and without a network.
        return _read(str(folder) if folder.is_dir() else name, offline=True)
    except (OSError, ValueError, SetupError) as error:
        if folder.is_dir():
            raise SetupError(f"cannot load {name}: {_first_line(error)}") from error
    try:
        print(f"Downloading {name} from Hugging Face, once.", file=sys.stderr)
        return _read(name, offline=False)
    except (OSError, ValueError, SetupError) as error:
        raise SetupError(f"cannot load {name}: {_first_line(error)}") from error


def _read(source: str, offline: bool) -> Model:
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
    return Model(network.to(device), tokenizer)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
