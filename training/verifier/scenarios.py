"""Multiply the authored scenarios in examples/ into labelled claims. README.md explains their notation.

A scenario's variables are drawn anew each time, in the context and in the claims alike. So one wording is
right in one draw and wrong in the next, and only reading the context tells which.
"""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random
from string import digits

from training.verifier.example import Example, Label, Labelled, Source
from training.verifier.values import POOLS, Value

from dubito.core.generation import Span
from dubito.workers.verifier.encoding import ClaimText

EXAMPLES = Path(__file__).with_name("examples")
_SLOT = re.compile(r"<([^<>]*)>")
_POOLED = re.compile(r"[.@]*(([a-z]+)\d+)")
_TIED = re.compile(r"\.?([a-z]):(.*)")
_CLAIMS = 11
_WRONG_SHARE = 0.45
_OPENINGS = (
    *("According to the documents, ", "Based on the information provided, ", "From what I can see, "),
    *(
        "Please note that ",
        "It looks like ",
        "Thanks for waiting, ",
        "In short, ",
        "The context states that ",
    ),
    *("I checked, and ", "Additionally, ", "However, ", "Keep in mind that ", "According to passage 2, "),
    *("Just so you know, ", "To summarize, ", "Unfortunately, ", "Note: ", "As the source explains, "),
)
_COMMON_START = re.compile(r"(?:The|You|Your|A|An|There|We|Our|If|All|Only|No|Each|Most) ")


@dataclass
class Line:
    text: str
    optional: bool
    claims: list[str] = field(default_factory=list)


@dataclass
class Scenario:
    topic: str
    lines: list[Line] = field(default_factory=list)


def parsed(path: Path) -> list[Scenario]:
    found: list[Scenario] = []
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("=="):
            found.append(Scenario(path.stem))
        elif line.startswith(("=", ">")):
            found[-1].lines.append(Line(line[2:], line[0] == ">"))
        elif line.startswith("  "):
            found[-1].lines[-1].claims.append(line.strip())
        elif line:
            raise ValueError(f"{path.name}: neither context nor claim: {line}")
    return found


class World:
    """One draw of a scenario's variables."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.values: dict[str, Value] = {}
        self.sides: dict[str, int] = {}

    def filled(self, template: str) -> str:
        return _SLOT.sub(lambda slot: self._right(slot[1]), template)

    def claim(self, template: str, wrong: bool) -> Labelled:
        """With one slot changed if `wrong`, and if it has a slot that can be."""
        label = {"! ": Label.CONTRADICTED, "~ ": Label.NOT_FOUND}.get(template[:2], Label.SUPPORTED)
        template = template if label is Label.SUPPORTED else template[2:]
        slots = [slot for slot in _SLOT.findall(template) if self._changeable(slot)]
        spans: tuple[Span, ...] = ()
        if wrong and slots and label is Label.SUPPORTED:
            # Changes of wording are scarcer in public data than changes of a name or a number.
            [slot] = self.random.choices(slots, [1 if _POOLED.fullmatch(slot) else 2 for slot in slots])
            label = Label.NOT_FOUND if slot[0] in "+~" else Label.CONTRADICTED
            template = template.replace(f"<{slot}>", f"\0{self._wrong(slot)}\0", 1)
        text = self.filled(template)
        question, _, text = text.rpartition(" => ")
        before, _, text = text.rpartition(" >> ")
        if "\0" in text:
            start, end = text.index("\0"), text.rindex("\0") - 1
            spans = (Span(start, end) if start < end else Span(max(0, start - 3), start + 4),)
        question, before, text = (
            part.replace("\0", "").replace("\\n", "\n") for part in (question, before, text)
        )
        return Labelled(
            ClaimText(text[0].upper() + text[1:], before and before + " "), label, spans, question
        )

    def _changeable(self, slot: str) -> bool:
        return slot[0] in "!~+" or (slot[0] != "." and bool(_POOLED.fullmatch(slot) or _TIED.fullmatch(slot)))

    def _right(self, slot: str) -> str:
        if pooled := _POOLED.fullmatch(slot):
            if pooled[1] not in self.values:
                self.values[pooled[1]] = self._fresh(pooled[2])
            return self.values[pooled[1]]["@" not in slot]
        if tied := _TIED.fullmatch(slot):
            options = tied[2].split("|")
            return options[self.sides.setdefault(tied[1], self.random.randrange(len(options)))]
        if slot[0] in "!~":
            return slot[1:].split("|")[0]
        return "" if slot[0] == "+" else self.random.choice(slot.split("|"))

    def _wrong(self, slot: str) -> str:
        right = self._right(slot)
        if pooled := _POOLED.fullmatch(slot):
            others = [
                value
                for name, value in self.values.items()
                if name.rstrip(digits) == pooled[2] and name != pooled[1]
            ]
            near = others and self.random.random() < 0.7
            return (self.random.choice(others) if near else self._fresh(pooled[2]))["@" not in slot]
        options = slot[2:] if _TIED.fullmatch(slot) else slot[1:]
        return self.random.choice([option for option in options.split("|") if option != right])

    def _fresh(self, pool: str) -> Value:
        taken = {value.data for name, value in self.values.items() if name.rstrip(digits) == pool}
        while (value := POOLS[pool](self.random)).data in taken:
            pass
        return value


def drawn(scenario: Scenario, random: Random) -> Example:
    world = World(random)
    texts = [world.filled(line.text) for line in scenario.lines]
    optional = [n for n, line in enumerate(scenario.lines) if line.optional]
    left_out = random.choice(optional) if len(optional) > 1 and random.random() < 0.4 else None
    templates = [(n, template) for n, line in enumerate(scenario.lines) for template in line.claims]
    claims = []
    for n, template in random.sample(templates, min(_CLAIMS, len(templates))):
        claim = world.claim(template, n != left_out and random.random() < _WRONG_SHARE)
        claims.append(replace(claim, label=Label.NOT_FOUND, spans=()) if n == left_out else claim)
    context = "\n".join(text for n, text in enumerate(texts) if n != left_out)
    return Example(context.split("\n--\n"), claims)


def dressed(claims: list[Labelled], random: Random) -> list[Labelled]:
    """As chat models write: some claims get an opening, and some are joined in pairs. Labels play no part."""
    plain = [c for c in claims if _COMMON_START.match(c.claim.text) and not (c.question or c.claim.before)]
    done = [claim for claim in claims if claim not in plain]
    while plain:
        claim, chance = plain.pop(), random.random()
        if chance < 0.25:
            claim = _joined(Labelled(ClaimText(random.choice(_OPENINGS)), Label.SUPPORTED), claim)
        elif chance < 0.45 and plain:
            joint = claim.claim.text.removesuffix(".") + random.choice([", and ", "; ", ", while ", " and "])
            claim = _joined(replace(claim, claim=ClaimText(joint)), plain.pop())
        done.append(claim)
    return done


def _joined(first: Labelled, second: Labelled) -> Labelled:
    head, tail = first.claim.text, second.claim.text
    spans = [
        Span(span.start + shift, span.end + shift)
        for part, shift in ((first, 0), (second, len(head)))
        if part.label is not Label.SUPPORTED
        for span in part.spans or [Span(0, len(part.claim.text))]
    ]
    label = min(first.label, second.label, key=lambda label: (label is Label.SUPPORTED, label))
    return Labelled(ClaimText(head + tail[0].lower() + tail[1:]), label, tuple(spans))


def remark(random: Random, remarks: list[str]) -> Labelled:
    """A sentence that asserts nothing, or one that slips a fact into such a sentence."""
    return World(random).claim(random.choice(remarks), random.random() < 0.4)


def source(split: str = "train") -> Source:
    """Every twelfth scenario is kept for validation."""
    paths = [path for path in sorted(EXAMPLES.glob("*.txt")) if path.stem != "remarks"]
    every = [
        scenario
        for path in paths
        for n, scenario in enumerate(parsed(path))
        if (n % 12 != 5) == (split == "train")
    ]
    remarks = (EXAMPLES / "remarks.txt").read_text(encoding="utf-8").splitlines()
    Random(0).shuffle(every)

    def nth(n: int, random: Random) -> Example:
        scenario = every[n % len(every)]
        example = drawn(scenario, random)
        claims = [*dressed(example.claims, random), remark(random, remarks)]
        other = random.choice(every)
        if other.topic != scenario.topic and random.random() < 0.4:
            foreign = [c for c in drawn(other, random).claims if len(c.claim.text) > 50 and not c.question]
            claims += [replace(claim, label=Label.NOT_FOUND, spans=()) for claim in foreign[:1]]
        return Example(example.passages, claims)

    return nth
