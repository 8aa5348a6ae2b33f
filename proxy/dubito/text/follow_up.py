"""The form of a follow-up question. Dubito finds its own in a conversation by it, and so keeps no state."""

import re

from dubito.core.generation import Prompt

_QUOTED = re.compile(r"“[^“”]*”")
_INNER_DOT = re.compile(r"\.(?=\w)|(?<=\b\w)\.")
_ONE_QUESTION = re.compile(r"[^.!?\n。！？؟]+[?？؟]")


def is_follow_up(text: str) -> bool:
    """One sentence, which asks."""
    return _ONE_QUESTION.fullmatch(_INNER_DOT.sub("", _QUOTED.sub("…", text.strip()))) is not None


def questions_asked(prompt: Prompt) -> int:
    """The model's own count too: to the user it is all one. A greeting that opens the talk does not."""
    roles = [turn.role for turn in prompt.turns]
    since = prompt.turns[roles.index("user") :] if "user" in roles else ()
    return sum(turn.role == "assistant" and is_follow_up(turn.text) for turn in since)
