"""Write the results where they can be opened."""

from pathlib import Path

import msgspec

JSON_NAME, PAGE_NAME = "results.json", "results.html"


def save(results: msgspec.Struct, page: str, folder: Path) -> None:
    replace_file(folder / JSON_NAME, msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    replace_file(folder / PAGE_NAME, page.encode())


def replace_file(path: Path, data: bytes) -> None:
    """All at once, so that a full disk leaves the last run's results whole."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(data)
    partial.replace(path)
