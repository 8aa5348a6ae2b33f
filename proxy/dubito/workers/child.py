"""The main program of a worker process, which serves an app on loopback until its parent exits."""

import logging
import os
import pkgutil
import secrets
import socket
import sys
import threading

import uvicorn
from starlette.routing import Mount, Router

from dubito.workers.failures import RedactingFormatter


def main(factory: str, *arguments: str) -> None:
    to_parent = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # What libraries print must not be taken for our one line to the parent.
    # By default torch's idle threads spin, and take the cores that the proxy and other workers need.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    handler = logging.StreamHandler()
    handler.setFormatter(RedactingFormatter())
    logging.basicConfig(handlers=[handler])
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        app = pkgutil.resolve_name(factory)(*arguments)
    except Exception as error:  # noqa: BLE001 - model loaders raise anything, and the operator wants one line
        print("failed", " ".join(str(error).split()) or type(error).__name__, file=to_parent, flush=True)
        os._exit(1)

    # Other users of this machine can reach a loopback port, but cannot guess the path.
    secret = secrets.token_hex(16)
    listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
    print(f"ready http://127.0.0.1:{listener.getsockname()[1]}/{secret}", file=to_parent, flush=True)
    config = uvicorn.Config(
        Router([Mount(f"/{secret}", app)]),
        log_config=None,
        log_level="warning",
        lifespan="off",
        server_header=False,
        timeout_keep_alive=600,
    )
    uvicorn.Server(config).run([listener])


def _exit_with_parent() -> None:
    os.read(0, 1)  # The parent never writes, so this returns when it is gone.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
