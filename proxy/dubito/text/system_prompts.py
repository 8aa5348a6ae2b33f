"""Put a request under the system prompts of a chain."""

from collections.abc import Sequence

from msgspec.structs import replace

from dubito.core.generation import Message, Messages


def spread(prompts: Sequence[str], turn: int) -> str:
    """Neighbours in a chain are alike. So turns go back by 0, 1/2, 1/4, 3/4, 1/8, ... of it from its end."""
    bits = f"{turn:b}"
    return prompts[-1 - (int(bits[::-1], 2) * len(prompts) >> len(bits))]


def with_system_prompt(messages: Messages, prompt: str, usual: str) -> Messages:
    """`prompt` takes the place of `usual`. Whatever else the system message holds, such as context, stays."""
    if not messages or messages[0].role not in ("system", "developer"):
        return (Message("system", prompt), *messages)
    text = messages[0].text
    changed = text.replace(usual, prompt, 1) if usual and usual in text else f"{prompt}\n\n{text}"
    return (replace(messages[0], text=changed), *messages[1:])
