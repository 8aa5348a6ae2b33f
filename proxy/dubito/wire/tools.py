"""What a request's tools and output format mean for scoring."""

from msgspec import Struct
from msgspec.json import Decoder

from dubito.wire.objects import Members, read

# The model only asks for these, and the client runs them. Any other kind may run on the server.
_CLIENT_TOOLS = frozenset({"function", "custom", "local_shell", "apply_patch"})


class Format(Struct):
    type: str = "text"

    @property
    def is_json(self) -> bool:
        return self.type != "text"


class _Tool(Struct):
    type: str = "function"


_TOOLS = Decoder(list[_Tool])


def schemas_in(body: Members, *names: str) -> tuple[bytes, ...]:
    return tuple(bytes(body[name]) for name in names if name in body)


def hosted_tool(body: Members) -> str | None:
    tools = read(body.get("tools"), _TOOLS) or []
    return "a hosted tool" if any(tool.type not in _CLIENT_TOOLS for tool in tools) else None
