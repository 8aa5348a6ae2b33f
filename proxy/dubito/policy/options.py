"""What a caller may ask for, in the `uncertainty` object of a request."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Annotated, Final, Literal, get_args

import msgspec
from msgspec import Meta, Raw, Struct

from dubito.core.errors import ApiError
from dubito.core.explanation import Variation
from dubito.core.limits import MAX_LABELS, MAX_POOL, MAX_VARIANTS
from dubito.text.prompts import Demonstration

FieldRule = Literal["ignore", "strict"]
Profile = Literal["off", "fast", "balanced", "thorough"]
AUTO: Final = "auto"
"""As `context`: the sources that are found in the request are evidence."""
PROFILES: tuple[Profile, ...] = get_args(Profile)
VARIATIONS: tuple[Variation, ...] = get_args(Variation)

_Text = Annotated[str, Meta(pattern=r"\S")]


class Demonstrations(Struct, frozen=True, forbid_unknown_fields=True):
    """How the prompt's few-shot examples are varied for an explanation."""

    pool: Annotated[tuple[Demonstration, ...], Meta(max_length=MAX_POOL)] = ()
    """Without one, the prompt's own examples are varied."""
    sets: Annotated[int, Meta(ge=2, le=MAX_VARIANTS)] = 4
    size: Annotated[int, Meta(ge=1)] | None = None
    selection: Literal["balanced", "random"] = "balanced"
    method: Literal["exact", "beams", "temperatures"] = "exact"


class Options(Struct, frozen=True):
    """A request's `uncertainty` object. None leaves a choice to the policy."""

    profile: Profile | None = None
    samples: Annotated[int, Meta(ge=0)] | None = None
    signals: tuple[str, ...] | None = None
    witnesses: tuple[str, ...] | None = None
    context: bool | str | tuple[str, ...] | None = None
    labels: tuple[str, ...] | None = None
    explain: bool | tuple[Variation, ...] | None = None
    clarifications: Annotated[tuple[_Text, ...], Meta(min_length=2, max_length=MAX_VARIANTS)] | None = None
    demonstrations: Demonstrations | None = None
    live_claims: bool | None = None

    @property
    def asks_why(self) -> bool:
        return bool(self.explain or self.clarifications or self.demonstrations)


def read_options(data: Raw | None, profile_header: str) -> Options:
    """Read a request's options, or raise `ApiError`. The body's profile beats the header's."""
    try:
        given = msgspec.json.decode(data or b"null", type=dict[str, object] | None) or {}
    except (msgspec.DecodeError, UnicodeError):
        raise invalid_option("", "must be an object of options") from None
    for name in given:
        if name not in Options.__struct_fields__:
            raise invalid_option(name, f"is not an option. {suggest(name, Options.__struct_fields__)}")
    if given.get("profile") is None:
        given["profile"] = profile_header.strip().lower() or None
    if given["profile"] not in (None, *PROFILES):
        raise invalid_option("profile", f"must be one of {', '.join(PROFILES)}")
    for name in named if isinstance(named := given.get("explain"), list) else ():
        if name not in VARIATIONS:
            raise invalid_option("explain", f"names an unknown variation. {suggest(str(name), VARIATIONS)}")
    if isinstance(pool := given.get("demonstrations"), list):
        given["demonstrations"] = {"pool": pool}
    try:
        return msgspec.convert(given, Options)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        raise invalid_option(path.rstrip("`"), f"is invalid. {problem}") from None


def flaw_in_labels(labels: Sequence[str]) -> str | None:
    """Say what is wrong with a set of labels, if anything."""
    if len(labels) == 1 or len(labels) > MAX_LABELS:
        return f"must have from 2 to {MAX_LABELS:,} items"
    if not all(label.strip() for label in labels):
        return "has an empty item"
    return "has an item twice" if len(set(labels)) < len(labels) else None


def invalid_option(name: str, problem: str) -> ApiError:
    """Return the 400 that names an option and its problem."""
    param = f"uncertainty.{name[:100]}".rstrip(".")
    return ApiError(
        400, "invalid_option", f"'{param}' {problem}" + ("" if problem.endswith("?") else "."), param
    )


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the closest known name, or else all of them."""
    known = sorted(known)
    close = difflib.get_close_matches(name[:100], known, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known)}"
