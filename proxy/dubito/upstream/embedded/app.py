"""The entry point of the embedded model's process."""

from starlette.applications import Starlette

from dubito.upstream.embedded.loading import load
from dubito.upstream.embedded.routes import serve


def create_app(model: str) -> Starlette:
    """`model` is a Hugging Face name or a folder. Requests may call it anything."""
    return serve(model, load(model))
