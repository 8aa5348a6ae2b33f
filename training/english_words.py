"""Write the word list by which `is_english` knows English words.

    python training/english_words.py DATA_DIR

It holds how lower-case words begin that several texts of these sets use: ExpertQA, RAGTruth, DeFacto and
Quintd (MIT), SummEdits and Fool Me Twice (Apache-2.0). No sentence of theirs is kept.
"""

import json
import lzma
import re
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

from dubito.text.language import KNOWN_LETTERS

SETS = (
    "expertqa",
    "ragtruth-data2txt",
    "ragtruth-qa-extra",
    "defacto",
    "quintd",
    "summedits",
    "fool-me-twice",
)
OUT = Path(__file__).parents[1] / "proxy/dubito/text/wordlists/english.txt"


def fewest_texts(word: str) -> int:
    """A short word is likelier to be a word of another language too, so it has to be commoner."""
    return {2: 150, 3: 15, 4: 5}.get(len(word), 2)


def main(folder: Path) -> None:
    texts = defaultdict(set)
    for name in SETS:
        with lzma.open(folder / "train" / f"{name}.jsonl.xz") as file:
            for row in map(json.loads, file):
                text = f"{row['messages'][-1]['content']} {row['answer']}"
                for word in set(re.findall(r"(?<=[ (\"])[a-z]{2,}(?=[ ,.:;)\"])", text)):
                    texts[word[:KNOWN_LETTERS]].add(row["id"])
    known = sorted(word for word, found in texts.items() if len(found) >= fewest_texts(word))
    OUT.write_text(textwrap.fill(" ".join(known), 110) + "\n")
    print(f"{len(known):,} words in {OUT}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
