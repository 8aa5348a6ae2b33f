"""The entry point of the embedded model's process."""

from pathlib import Path

from starlette.applications import Starlette

from dubito.workers.embedded.c_lora.app import serve_classifier
from dubito.workers.embedded.c_lora.file import FILE_NAME, load_classifier
from dubito.workers.embedded.loading import load
from dubito.workers.embedded.routes import serve


def create_app(model: str) -> Starlette:
    """`model` is a Hugging Face name, or the folder of a model or adapter. Requests may call it anything."""
    adapter = Path(model).expanduser() / FILE_NAME
    if adapter.is_file():
        return serve_classifier(model, load_classifier(adapter))
    return serve(model, load(model))
