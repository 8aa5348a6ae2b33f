"""From the path that a client asked for to the upstream's URL."""

import re
from urllib.parse import parse_qsl, urlsplit

from yarl import URL

_AZURE_TAIL = re.compile(r"(/openai)?(/v1|/deployments/[^/]+)?$")


class Address:
    """A base URL as SDKs take it."""

    def __init__(self, base_url: str) -> None:
        parts = urlsplit(str(URL(base_url)))
        self.host = parts.hostname or ""
        self.origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self._base = self.origin + parts.path.rstrip("/")
        self._azure_root = self.origin + _AZURE_TAIL.sub("", parts.path.rstrip("/"), count=1)
        self._query = parts.query

    def url_of(self, target: str) -> URL:
        """Azure's clients send the path from `/openai` on, and all others what follows the base URL."""
        url = self._base + target[3:] if target.startswith("/v1") else self._azure_root + target
        if self._query:
            given = dict(parse_qsl(target.partition("?")[2]))
            for pair in self._query.split("&"):
                if pair.partition("=")[0] not in given:
                    url += ("&" if "?" in url else "?") + pair
        return URL(url, encoded=True)
