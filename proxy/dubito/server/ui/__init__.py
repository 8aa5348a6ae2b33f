"""The web page: its files, who may use it, and what its routes share. Those routes are no public API."""

import asyncio
from importlib.resources import files
from typing import TypeVar
from urllib.parse import parse_qsl

import msgspec

from dubito.core.errors import ApiError
from dubito.core.records import Entry
from dubito.server.auth import Tenant, is_local_request
from dubito.server.client import JSON, Client
from dubito.server.context import Services
from dubito.server.reports import read_body
from dubito.server.ui.markup import nodes_of
from dubito.upstream.transport import header

T = TypeVar("T")

_TYPES = {"html": b"text/html", "css": b"text/css", "js": b"text/javascript", "svg": b"image/svg+xml"}
_FILES = {file.name: file.read_bytes() for file in (files(__name__) / "static").iterdir()}
_GUARDS = (
    (
        b"content-security-policy",
        b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        b"require-trusted-types-for 'script'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
)


async def to_page(services: Services, client: Client) -> None:
    """Redirect to the page. Its links are relative, so that it also works under another proxy's path."""
    await client.reply(307, [(b"location", b"ui/")], b"")


async def page_file(services: Services, client: Client) -> None:
    """Serve one of the page's files."""
    name = client.scope["path_params"].get("name", "index.html")
    if name not in _FILES:
        raise ApiError(404, "unknown_route", "The page has no such file.")
    kind = b"content-type", _TYPES[name.rpartition(".")[2]] + b"; charset=utf-8"
    await client.reply(200, [kind, *_GUARDS], _FILES[name])


async def session(services: Services, client: Client) -> None:
    """Tell the page what it may offer."""
    team = admit(services, client)
    takes_upstream_key = not services.auth.has_keys and not services.lends_credential
    offers = {"stores_text": services.stores_text, "takes_upstream_key": takes_upstream_key}
    await reply(client, offers | {"team": team and team.key})


async def one_entry(services: Services, client: Client) -> None:
    """Show one answer, with its report."""
    await reply(client, shown(await entry_of(services, client)))


async def markdown(services: Services, client: Client) -> None:
    """Parse an answer's Markdown."""
    admit(services, client)
    await reply(client, await asyncio.to_thread(nodes_of, read_body(await client.body(), str)))


def admit(services: Services, client: Client) -> Tenant | None:
    """Return the one team whose traffic a visitor may see, or None for the operator, or raise `ApiError`."""
    # Another site's page cannot send a header of its own without a leave that Dubito never gives.
    if not header(client.headers, b"x-dubito-ui"):
        raise ApiError(403, "foreign_origin", "This route is only for Dubito's own page.")
    if services.auth.has_page_keys:
        if not (team := services.auth.team_of(client.headers)) and not services.auth.is_admin(client.headers):
            raise ApiError(
                401, "invalid_api_key", "Enter this Dubito's admin_key, or your team's review_key."
            )
        return team
    if why := _why_closed(services, client):
        message = f"This page shows everyone's traffic, and {why}. Set admin_key, or DUBITO_ADMIN_KEY."
        raise ApiError(403, "admin_key_needed", message)
    return None


def _why_closed(services: Services, client: Client) -> str | None:
    if not services.is_loopback or not is_local_request(client.headers):
        return "can be reached from other machines"
    if services.auth.has_keys:
        return "clients have keys of their own"
    return "the policy withholds answers" if services.auth.enforces else None


async def entry_of(services: Services, client: Client) -> Entry:
    """Return the entry that the path names, if the visitor may see it."""
    team = admit(services, client)
    if (
        entry := await services.store.get(client.scope["path_params"]["id"], team.caller if team else None)
    ) is None:
        raise ApiError(404, "report_not_found", "There is no such report. It may have expired.")
    return entry


def query_of(client: Client, kind: type[T]) -> T:
    """Read the query string, or raise a 400."""
    try:
        return msgspec.convert(
            dict(parse_qsl(client.scope["query_string"].decode("latin-1"))), kind, strict=False
        )
    except msgspec.ValidationError as error:
        raise ApiError(400, "invalid_request", f"{str(error).replace('`$.', '`')[:300]}.") from None


def shown(entry: Entry) -> dict[str, object]:
    """Return an entry as the page gets it."""
    return {"row": entry.summary(), "report": entry.report, "transcript": entry.transcript}


async def reply(client: Client, value: object) -> None:
    """Send JSON that no other site may read or keep."""
    await client.reply(200, [JSON, *_GUARDS], msgspec.json.encode(value))
