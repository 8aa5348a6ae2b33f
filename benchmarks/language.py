"""Measure both kinds of error of `is_english` on short texts, and its speed.

    python benchmarks/language.py DATA_DIR [--half tuning]

The rule was tuned on one half of the texts, and this reports the other. Short texts in many languages come
from the message catalogues that the system's programs have in /usr/share/locale.
"""

import argparse
import gettext
import json
import lzma
import re
import time
import zlib
from collections import defaultdict
from pathlib import Path

from dubito.text.language import is_english

LOCALES = (
    *("id", "ms", "tl", "fi", "et", "hu", "tr", "vi", "cs", "pl"),
    *("ro", "hr", "da", "sv", "nl", "de", "fr", "es", "it", "pt"),
)
PROGRAMS = ("apt", "dpkg", "glib20", "gtk20", "gtk30", "PackageKit", "software-properties", "Linux-PAM")


def rows(path):
    with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as file:
        return [json.loads(line) for line in file]


def is_a_short_sentence(text):
    return bool(re.fullmatch(r"[^\W\d_]+(,? [^\W\d_]+){2,7}[.?!]?", text))


def text_sets(folder):
    """By whether they are English, and by name."""
    found = defaultdict(set)
    for article in json.loads((folder / "questions/xquad.json").read_bytes())["data"]:
        for asked in (each for paragraph in article["paragraphs"] for each in paragraph["qas"]):
            found[True, "XQuAD questions"].add(asked["question"])
            found[True, "XQuAD bare answers"].add(asked["answers"][0]["text"])
    for row in rows(folder / "recorded/nq-mistral-7b.jsonl"):
        found[True, "NQ questions with answers"].add(f"{row['messages'][-1]['content']}\n{row['answer']}")
    for row in rows(folder / "grounded/faithjudge-data2txt.jsonl.xz"):
        found[True, "JSON contexts"].update(row["context"])
    for row in rows(folder / "grounded/financebench.jsonl.xz"):
        found[True, "Financial tables"].update(row["context"])
    for row in rows(folder / "tools/bfcl.jsonl.xz"):
        if isinstance(asked := row["messages"][-1]["content"], str) and asked.isascii():
            found[True, "Requests for tools"].add(asked)
    for row in rows(folder / "grounded/memerag.jsonl.xz"):
        question = row["messages"][-1]["content"].rpartition("Question: ")[2]
        found[row["task"] == "en", f"MEMERAG questions, {row['task']}"].add(question)
        found[row["task"] == "en", f"MEMERAG answers, {row['task']}"].add(row["answer"])
    for locale in LOCALES:
        for program in PROGRAMS:
            catalogue = gettext.translation(program, "/usr/share/locale", [locale], fallback=True)
            for english, text in getattr(catalogue, "_catalog", {}).items():
                if isinstance(english, str) and text != english and is_a_short_sentence(text):
                    found[False, f"Messages of 3 to 8 words, {locale}"].add(text)
                    if is_a_short_sentence(english):
                        found[True, "Messages of 3 to 8 words, en"].add(english)
    return found


def half_of(texts, half):
    return sorted(text for text in texts if zlib.crc32(text.encode()) % 2 == (half == "tuning"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--half", choices=("tuning", "test"), default="test")
    given = parser.parse_args()
    for (truth, name), texts in sorted(text_sets(given.folder).items()):
        texts, began = half_of(texts, given.half), time.process_time()
        wrong = sum(is_english(text) != truth for text in texts)
        each = 1e6 * (time.process_time() - began) / len(texts)
        print(f"{name:<34}{len(texts):>6} texts {wrong / len(texts):>7.1%} wrong {each:>7.0f} µs each")


if __name__ == "__main__":
    main()
