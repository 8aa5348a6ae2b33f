"""The classifiers' examples: those written for the project, and what is made from them."""

import json
import lzma
import re
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

from dubito.text.claims import claim_spans

PUBLIC = ("vitaminc", "infotabs", "factcg", "defacto", "summedits", "quintd", "ragtruth-data2txt")
"""Sets whose answers state facts. None of them is among those that the grounding benchmark leaves out."""

_TRAINING_IDS = {0, 2, 4, 6, 7}
_FROM_EACH_SET = 200
_QUESTIONS = 500
_INSTRUCTION = re.compile(r"[^:：\n]{6,}[:：]")
_ALPHABETS = (string.ascii_lowercase + "aeiou" * 2, "αβγδεζηθικλμνξοπρστυφχψω")


class Example(NamedTuple):
    text: str
    label: str
    language: str


def authored(name: str) -> list[Example]:
    """Read a folder's files. `## LABEL` starts a section, and a file's name starts with its language."""
    examples = []
    for path in sorted((Path(__file__).parent / name).glob("*.txt")):
        label, language = "", path.stem.partition("-")[0]
        for line in filter(str.strip, path.read_text(encoding="utf-8").splitlines()):
            if line.startswith("## ") and line[3:].replace("_", "").isalpha() and line.islower():
                label = line[3:]
            else:
                examples.append(Example(line.replace("\\n", "\n"), label, language))
    return list(dict.fromkeys(examples))


def public_facts(data: Path) -> Iterator[Example]:
    """Draw one sentence from each of some answers in the public sets."""
    rng = Random(0)
    for name in PUBLIC:
        with lzma.open(data / "train" / f"{name}.jsonl.xz", "rt", encoding="utf-8") as lines:
            rows = map(json.loads, lines)
            answers = [row["answer"] for row in rows if int(row["id"], 16) % 8 in _TRAINING_IDS]
        for answer in rng.sample(answers, _FROM_EACH_SET):
            if statements := [span.of(answer) for span in claim_spans(answer) if span.of(answer)[-1] == "."]:
                yield Example(rng.choice(statements), "fact", "en")


def public_questions(data: Path) -> list[Example]:
    """Draw some of XQuAD's English questions, each of which has one right answer."""
    articles = json.loads((data / "questions" / "xquad.json").read_bytes())["data"]
    asked = [qa["question"] for article in articles for part in article["paragraphs"] for qa in part["qas"]]
    return [Example(question.strip(), "question", "en") for question in Random(0).sample(asked, _QUESTIONS)]


def as_typed(requests: Sequence[Example], rng: Random) -> Iterator[Example]:
    """Drop the capitals and the closing mark of some requests, as people do in a search box."""
    for text, label, language in requests:
        if rng.random() < 0.3:
            yield Example(text.lower().rstrip("?.？。"), label, language)


def with_documents(requests: Sequence[Example], facts: Sequence[Example], rng: Random) -> Iterator[Example]:
    """Paste a document before or after requests, so that the instruction decides and not the document."""
    by_language = defaultdict(list)
    for fact in facts:
        by_language[fact.language].append(fact.text)
    for text, label, language in requests:
        document = " ".join(rng.sample(by_language[language], rng.randint(2, 6)))
        if label == "rewrite" and (instruction := _INSTRUCTION.match(text)):
            yield Example(f"{instruction[0]}\n\n{document}", label, language)
            yield Example(f"{document}\n\n{instruction[0][:-1]}.", label, language)
        elif rng.random() < 0.25:
            yield Example("\n\n".join(rng.sample([text, document], 2)), label, language)


def with_asides(sentences: Sequence[Example], rng: Random) -> Iterator[Example]:
    """Join courtesy or a refusal to some facts, which are facts all the same."""
    asides = defaultdict(list)
    for text, label, language in sentences:
        if label in ("courtesy", "not_found") and text[-1] in ".!。！।":
            asides[language].append(text[:-1])
    for text, label, language in sentences:
        if label == "fact" and rng.random() < 0.1:
            yield Example(f"{rng.choice(asides[language])}, {text[0].lower()}{text[1:]}", label, language)


def as_headings(sentences: Sequence[Example], rng: Random) -> Iterator[Example]:
    """Set labels, and some facts, as headings: the markup alone must not decide."""
    for text, label, language in sentences:
        words = text.strip("#* .。।")
        is_title = label == "label" and words[-1].isalnum()
        if is_title or (label == "fact" and len(words.encode()) > 20 and rng.random() < 0.08):
            yield Example(rng.choice(["# {}", "# {}", "**{}**"]).format(words), label, language)


def enciphered(examples: Sequence[Example], label: str, rng: Random) -> Iterator[Example]:
    """Turn a tenth of the examples into no known language, so that such text gets the cautious label."""
    for example in rng.sample(examples, len(examples) // 10):
        alphabet = rng.choice(_ALPHABETS)
        cipher = {letter: rng.choice(alphabet) for letter in sorted(set(example.text.lower()))}
        cipher |= {letter.upper(): other.upper() for letter, other in cipher.items() if letter.islower()}
        text = "".join(cipher.get(each, each) if each.isalpha() else each for each in example.text)
        yield Example(text, label, "unknown")
