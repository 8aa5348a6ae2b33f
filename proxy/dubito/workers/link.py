"""A connection between two of one Dubito's processes, which carries Python objects."""

import asyncio
import pickle
from typing import Any, Self


class Link:
    """One end of it. Pickles can run code, so its socket is in a folder that only this user can enter."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def to(cls, path: str, purpose: str, detail: object = None) -> Self:
        """Connect, and say what for."""
        link = cls(*await asyncio.open_unix_connection(path))
        link.send((purpose, detail))
        return link

    def send(self, value: object) -> None:
        if not self._writer.is_closing():
            data = pickle.dumps(value)
            self._writer.write(len(data).to_bytes(4) + data)

    async def receive(self) -> Any:
        """Return the next object, or None once the other end has gone."""
        try:
            size = int.from_bytes(await self._reader.readexactly(4))
            return pickle.loads(await self._reader.readexactly(size))
        except (asyncio.IncompleteReadError, ConnectionError):
            self.close()
            return None

    def close(self) -> None:
        self._writer.close()
