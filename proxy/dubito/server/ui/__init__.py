"""The web page: its files, and the routes that only it calls. Those are no public API."""

from importlib.resources import files

import msgspec

from dubito.core.errors import ApiError
from dubito.core.records import Entry
from dubito.server.auth import is_local_request
from dubito.server.client import JSON, Client
from dubito.server.context import Services
from dubito.server.reports import MAX_DRAWN, Label, read_body, store_label
from dubito.store import MAX_RECENT
from dubito.upstream.transport import header

_QUEUE = 20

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
    _admit(services, client)
    takes_upstream_key = not services.auth.has_keys and not services.lends_credential
    await _reply(client, {"stores_text": services.stores_text, "takes_upstream_key": takes_upstream_key})


async def recent(services: Services, client: Client) -> None:
    """List the latest answers."""
    _admit(services, client)
    await _reply(client, await services.store.recent(MAX_RECENT))


async def one_entry(services: Services, client: Client) -> None:
    """Show one answer, with its report."""
    _admit(services, client)
    await _reply(client, _shown(await _entry(services, client)))


async def review(services: Services, client: Client) -> None:
    """Draw answers to be labelled."""
    _admit(services, client)
    if not services.stores_text:
        raise ApiError(409, "no_text", "A reviewer must read the answers, so set store_text: true.")
    # Answers from before `store_text` was on cannot be read, and stay drawn until they expire.
    count, entries = 0, list[Entry]()
    while count < (wanted := min(MAX_DRAWN, _QUEUE + sum(not e.transcript for e in entries))):
        count, entries = wanted, await services.store.review(None, wanted)
    await _reply(client, [_shown(entry) for entry in entries if entry.transcript])


async def label(services: Services, client: Client) -> None:
    """Store a reviewer's label."""
    _admit(services, client)
    given, entry = read_body(await client.body(), Label), await _entry(services, client)
    report = entry.transcript.report if entry.transcript else entry.report
    await client.reply(200, [JSON, *_GUARDS], await store_label(services.store, entry, report, given))


def _admit(services: Services, client: Client) -> None:
    # Another site's page cannot send a header of its own without a leave that Dubito never gives.
    if not header(client.headers, b"x-dubito-ui"):
        raise ApiError(403, "foreign_origin", "This route is only for Dubito's own page.")
    if services.auth.has_admin_key:
        if not services.auth.is_admin(client.headers):
            raise ApiError(401, "invalid_api_key", "Enter this Dubito's admin_key.")
    elif why := _why_closed(services, client):
        message = f"This page shows everyone's traffic, and {why}. Set admin_key, or DUBITO_ADMIN_KEY."
        raise ApiError(403, "admin_key_needed", message)


def _why_closed(services: Services, client: Client) -> str | None:
    if not services.is_loopback or not is_local_request(client.headers):
        return "can be reached from other machines"
    if services.auth.has_keys:
        return "clients have keys of their own"
    return "the policy withholds answers" if services.auth.enforces else None


async def _entry(services: Services, client: Client) -> Entry:
    if (entry := await services.store.get(client.scope["path_params"]["id"], None)) is None:
        raise ApiError(404, "report_not_found", "There is no such report. It may have expired.")
    return entry


def _shown(entry: Entry) -> dict[str, object]:
    return {"row": entry.summary(), "report": entry.report, "transcript": entry.transcript}


async def _reply(client: Client, value: object) -> None:
    await client.reply(200, [JSON, *_GUARDS], msgspec.json.encode(value))
