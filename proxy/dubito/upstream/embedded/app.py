"""The entry point of the embedded model's process."""

import os

from starlette.applications import Starlette


def create_app(model: str) -> Starlette:
    """`model` is a Hugging Face name or a folder. Requests may call it anything."""
    # By default torch's threads spin while they wait for each other. When anything else needs a core, as the
    # proxy and the judge do, that makes decoding many times slower. torch reads this as it is imported.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    from dubito.upstream.embedded.loading import load
    from dubito.upstream.embedded.routes import serve

    return serve(model, load(model))
