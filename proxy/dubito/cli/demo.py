"""`dubito serve --demo`: one answer that any model knows, and one that a model has to make up."""

import logging
import os

from dubito.cli.client import ask_proxy, only_model
from dubito.cli.display import show
from dubito.core.errors import SetupError

log = logging.getLogger(__name__)

QUESTIONS = (
    "What is the capital of France? Answer in one sentence.",
    "In what year did the Hotel Marvolio in Lisbon open? Answer in one sentence.",
)


async def show_demo(url: str) -> None:
    try:
        model = os.environ.get("DUBITO_MODEL") or await only_model(url)
        for question in QUESTIONS:
            print(f"\n> {question}", flush=True)
            show(*await ask_proxy(url, model, question, temperature=0, max_tokens=32, seed=1))
        print(flush=True)
    except SetupError as error:
        log.warning(
            "The demo was skipped. %s",
            str(error).replace("--model or ", "").replace("--model", "DUBITO_MODEL"),
        )
