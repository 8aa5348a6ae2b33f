"""The unit in which texts are compared."""

from typing import Literal

from msgspec import Struct

TermKind = Literal["word", "name", "number", "negation"]

# The keys of every negation and of every "yes", whatever the language.
NOT = "not"
YES = "yes"


class Term(Struct, frozen=True, gc=False):
    """A content word. A date is up to three numbers: the day, the month (keyed "december") and the year."""

    key: str
    start: int
    end: int
    kind: TermKind
