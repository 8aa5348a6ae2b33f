"""The classifiers' examples: those written for the project, and what is made from them."""

import random
import string
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

UNKNOWN = "unknown"


class Example(NamedTuple):
    text: str
    label: str
    language: str


def authored(name: str) -> Iterator[Example]:
    """Read a folder's files. `## LABEL` starts a section, and a file's name starts with its language."""
    for path in sorted((Path(__file__).parent / name).glob("*.txt")):
        label, language = "", path.stem.partition("-")[0]
        for line in filter(str.strip, path.read_text(encoding="utf-8").splitlines()):
            if line.startswith("## ") and line[3:].replace("_", "").isalpha() and line.islower():
                label = line[3:]
            else:
                yield Example(line.replace("\\n", "\n"), label, language)


def enciphered(examples: list[Example], label: str, rng: random.Random) -> Iterator[Example]:
    """Turn a tenth of the examples into no known language, so that such text gets the cautious label."""
    for example in rng.sample(examples, len(examples) // 10):
        letters = sorted({letter for letter in example.text.lower() if letter.isalpha()})
        alphabet = rng.choice([string.ascii_lowercase + "aeiou" * 2, "αβγδεζηθικλμνξοπρστυφχψω"])
        cipher = {letter: rng.choice(alphabet) for letter in letters}
        cipher |= {letter.upper(): other.upper() for letter, other in cipher.items() if letter.islower()}
        yield Example("".join(cipher.get(letter, letter) for letter in example.text), label, UNKNOWN)
