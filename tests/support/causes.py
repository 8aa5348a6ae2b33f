"""Scripted models whose doubt has a known cause."""

import json
import random
from dataclasses import dataclass, field

from tests.support.upstream import Say

from dubito.explain.clarifier import FOR_FOLLOW_UPS, FOR_READINGS

QUESTION = "Who won the final?"
WINNERS = {"Who won the tennis final?": "Quimby", "Who won the chess final?": "Vexler"}
NAMES = ["Quimby", "Vexler", "Yarrow", "Zorbax", "Marlowe", "Osgood"]
FOLLOW_UP = {"question": "Which sport do you mean?", "replies": ["tennis", "chess"]}
EXAMPLES = [("Dull.", "negative"), ("Lovely!", "positive"), ("A mess.", "negative"), ("Superb.", "positive")]
FEW_SHOT = [
    *(
        {"role": role, "content": text}
        for pair in EXAMPLES
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ),
    {"role": "user", "content": "It is long."},
]


def ambiguous(messages):
    meant = [name for reading, name in WINNERS.items() if reading in messages[-1]["content"]]
    return dict.fromkeys(meant or WINNERS.values(), 1)


def ignorant(messages):
    return dict(zip(NAMES, (4, 3, 2, 1, 1, 1), strict=True))


def torn(messages):
    """Ignorant between two answers, which is the hardest to tell from an ambiguous question."""
    return dict.fromkeys(NAMES[:2], 1)


def sure(messages):
    return {"Quimby": 1}


def copies_the_last_example(messages):
    return {messages[-2]["content"]: 1}


@dataclass
class Model:
    """A hook for the scripted upstream. It errs at random one time in twenty, and its clarifier finds two
    readings of anything."""

    upstream: object
    beliefs: object
    seed: int = 0
    noise: float = 0.05
    readings: str = json.dumps(list(WINNERS))
    follow_ups: str = json.dumps([FOLLOW_UP])
    consulted: list = field(default_factory=list)

    def __post_init__(self):
        self._random = random.Random(self.seed)
        self.upstream.hook = self

    def __call__(self, seen):
        if seen.method != "POST":
            return None
        messages = seen.body.get("messages") or [{"content": seen.body.get("prompt") or seen.body["input"]}]
        if scripted := {FOR_READINGS: self.readings, FOR_FOLLOW_UPS: self.follow_ups}.get(
            str(messages[0]["content"])
        ):
            self.consulted.append(seen)
            return self.upstream.reply_as(seen, [scripted])
        return self.upstream.reply_as(seen, [self._say(messages) for _ in range(seen.body.get("n", 1))])

    def _say(self, messages):
        weights = self.beliefs(messages)
        others = ["positive", "negative"] if weights.keys() <= {"positive", "negative"} else NAMES
        chances = dict.fromkeys(others, self.noise / len(others) + 1e-9)
        for name, weight in weights.items():
            chances[name] = chances.get(name, 0) + (1 - self.noise - 1e-6) * weight / sum(weights.values())
        (text,) = self._random.choices(list(chances), list(chances.values()))
        return Say(text, {text: chances[text]})


KNOWN = {
    ambiguous: "ambiguous_question",
    ignorant: "missing_knowledge",
    torn: "missing_knowledge",
    sure: "none",
    copies_the_last_example: "demonstrations",
}


async def cause_named(proxy, upstream, beliefs, seed):
    """Under `explain: true`, but for the model that looks sure until its examples are varied."""
    model = Model(upstream, beliefs, seed)
    if beliefs is copies_the_last_example:
        model.readings = json.dumps(["Is the long film good?", "Is the long book good?"])
        reply = await proxy.chat(
            messages=FEW_SHOT, uncertainty={"explain": ["clarifications", "demonstrations"]}
        )
    else:
        reply = await proxy.chat(QUESTION, uncertainty={"explain": True})
    return reply.report["explanation"]["cause"]
