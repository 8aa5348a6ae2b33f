"""What kind of answer a text is, which decides whether it can be wrong at all."""

import re

from dubito.core.generation import Kind
from dubito.text.claims import declines
from dubito.text.wordlists.requests import ASKS_FOR_FACTS, ASKS_FOR_FICTION

# A long request holds a document, and the document may say anything.
_LONGEST_REQUEST = 600


def kind_of(request: str, answer: str, has_claims: bool) -> Kind:
    """`request` is the last user turn. `has_claims` says whether `claim_spans` found any in the answer."""
    if not has_claims and declines(answer):
        return "refusal"
    if answer.strip() and _asks_only_for_fiction(request):
        return "creative"
    return "factual" if has_claims else "no_claims"


def _asks_only_for_fiction(request: str) -> bool:
    if len(request) > _LONGEST_REQUEST:
        return False
    lowered = request.strip().lower()
    return bool(re.search(ASKS_FOR_FICTION, lowered)) and not re.search(ASKS_FOR_FACTS, lowered)
