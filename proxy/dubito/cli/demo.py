"""`dubito serve --demo`."""

import logging
import os

from dubito.cli.ask import ask_proxy, only_model
from dubito.cli.display import show
from dubito.core.errors import SetupError

log = logging.getLogger(__name__)

# Each with its options. A source needs no samples, which on the embedded model take seconds.
QUESTIONS: dict[str, dict[str, str]] = {
    "In what year did the Hotel Marvolio in Lisbon open? Answer in one sentence.": {},
    "Any tips for sleeping better? Keep it short.": {},
    "Guide: The Hotel Marvolio opened in 1912 and has 64 rooms.\n\nHow many rooms does the hotel have?": {
        "profile": "fast"
    },
}


async def show_demo(url: str) -> None:
    """Show an answer that a model has to make up, an everyday one, and one checked against a source."""
    try:
        model = os.environ.get("DUBITO_MODEL") or await only_model(url)
        for question, options in QUESTIONS.items():
            print("", *(f"> {line}" for line in question.splitlines() if line), sep="\n", flush=True)
            show(
                *await ask_proxy(
                    url, model, question, temperature=0, max_tokens=32, seed=1, uncertainty=options
                )
            )
        print(flush=True)
    except SetupError as error:
        log.warning(
            "The demo was skipped. %s",
            str(error).replace("--model or ", "").replace("--model", "DUBITO_MODEL"),
        )
