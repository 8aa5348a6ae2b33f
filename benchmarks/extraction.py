"""Short generated documents with known values, for the fields benchmark.

Each template has its own schema. A document holds distractors (other people, dates and amounts), spells dates
and amounts in several ways, and sometimes lacks a value, which is then null.
"""

import random
from dataclasses import dataclass
from datetime import date, timedelta

words = str.split
FIRST = words("Maria Tom Priya Kenji Olga Samuel Ines Farid Greta Lucas Amara Noah Yuna Pavel Chloe Diego")
LAST = words("Novak Okafor Lindqvist Tanaka Moreau Haddad Brennan Silva Kowalski Ito Vargas Weber Rahman")
CITIES = words("Lisbon Denver Osaka Nairobi Leeds Porto Austin Munich Toronto Perth Lyon Krakow Seville")
GOODS = words("toner paper cables lamps chairs folders batteries gloves tape markers")
SYMPTOMS = words("fever cough nausea headache fatigue dizziness rash")
WORDS = words("zero one two three four five six seven eight nine ten eleven twelve")

TEXT, NUMBER, INTEGER, BOOLEAN = ({"type": kind} for kind in ("string", "number", "integer", "boolean"))
DATE = {"type": "string", "format": "date"}
TEXT_OR_NULL, NUMBER_OR_NULL = ({"type": [kind, "null"]} for kind in ("string", "number"))
TEXTS = {"type": "array", "items": TEXT, "maxItems": 4}
EXAMPLE = (
    "Ben Ford lent Eva Lund a drill and a saw on 9 May 2021 for two weeks.\n\n"
    "Keys: borrower (string), day (YYYY-MM-DD), weeks (integer), fee (number or null), tools (array)",
    '{"borrower":"Eva Lund","day":"2021-05-09","weeks":2,"fee":null,"tools":["drill","saw"]}',
)


@dataclass(frozen=True)
class Document:
    id: str
    template: str
    text: str
    schema: dict
    values: dict

    @property
    def messages(self):
        keys = ", ".join(f"{key} ({_described(kind)})" for key, kind in self.schema["properties"].items())
        task = "Extract data from the text as JSON on one line. Use null for what it does not state."
        return [
            {"role": "system", "content": task},
            {"role": "user", "content": EXAMPLE[0]},
            {"role": "assistant", "content": EXAMPLE[1]},
            {"role": "user", "content": f"{self.text}\n\nKeys: {keys}"},
        ]


def _described(kind):
    if "enum" in kind:
        return " or ".join(kind["enum"])
    if kind is DATE:
        return "YYYY-MM-DD"
    return kind["type"] if isinstance(kind["type"], str) else " or ".join(kind["type"])


class Dice(random.Random):
    def people(self):
        return [f"{a} {b}" for a, b in zip(self.sample(FIRST, 2), self.sample(LAST, 2), strict=True)]

    def days(self):
        first = date(2022, 1, 1) + timedelta(self.randrange(1200))
        return first, first + timedelta(self.randrange(3, 60))

    def day(self, day):
        """Never day and month both as figures with the year last, which has two readings."""
        spellings = [f"{day:%B} {day.day}, {day.year}", f"{day.day} {day:%B %Y}", f"{day.day} {day:%b %Y}"]
        return self.choice([*spellings, day.isoformat(), f"{day:%Y/%m/%d}"])

    def price(self):
        return self.choice([self.randrange(12, 990), self.randrange(2000, 400_000) / 100])

    def amount(self, value):
        figures = f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"
        return self.choice([f"${figures}", f"USD {figures.replace(',', '')}", f"{figures} dollars"])

    def count(self, value):
        return self.choice([str(value), WORDS[value]])

    def maybe(self, value):
        return self.choice([value, value, None])

    def shuffled(self, *sentences):
        return " ".join(self.sample(kept := [text for text in sentences if text], len(kept)))


def visit(dice):
    (patient, doctor), (seen, back) = dice.people(), dice.days()
    age, symptoms, smokes = dice.randrange(19, 88), dice.sample(SYMPTOMS, 3), dice.random() < 0.5
    weight = dice.maybe(dice.randrange(500, 1100) / 10)
    text = f"Clinic note of {dice.day(seen)}. {doctor} examined {patient}, aged {age}. " + dice.shuffled(
        f"Reports {symptoms[0]} and {symptoms[1]}. Denies {symptoms[2]}.",
        weight and f"Weight {weight} kg.",
        f"Pulse {dice.randrange(55, 110)}.",
        "Smokes daily." if smokes else "Has never smoked.",
        f"Next visit on {dice.day(back)}.",
    )
    return text, {
        "patient": (TEXT, patient),
        "age": (INTEGER, age),
        "weight_kg": (NUMBER_OR_NULL, weight),
        "smoker": (BOOLEAN, smokes),
        "next_visit": (DATE, back.isoformat()),
        "symptoms": (TEXTS, symptoms[:2]),
    }


def shipment(dice):
    (sender, recipient), (origin, destination) = dice.people(), dice.sample(CITIES, 2)
    (sent, _), boxes, fragile = dice.days(), dice.randrange(2, 13), dice.random() < 0.5
    insured = dice.maybe(dice.price())
    text = f"{sender} sent {dice.count(boxes)} boxes to {recipient} on {dice.day(sent)}. " + dice.shuffled(
        f"They left {origin} by truck, bound for {destination}.",
        f"Postage cost {dice.amount(dice.randrange(8, 90))}.",
        insured and f"They are insured for {dice.amount(insured)}.",
        "The contents are fragile." if fragile else "Nothing in them is fragile.",
    )
    return text, {
        "recipient": (TEXT, recipient),
        "destination": (TEXT, destination),
        "sent": (DATE, sent.isoformat()),
        "boxes": (INTEGER, boxes),
        "insured_value": (NUMBER_OR_NULL, insured),
        "fragile": (BOOLEAN, fragile),
    }


def ticket(dice):
    (customer, agent), (bought, _), goods = dice.people(), dice.days(), dice.sample(GOODS, 3)
    refund, coupon = dice.price(), dice.maybe(f"SAVE{dice.randrange(10, 60)}")
    priority = dice.choice(["low", "medium", "high"])
    text = f"Ticket {dice.randrange(10_000, 99_999)}: {agent} took a call from {customer}. " + dice.shuffled(
        f"The order was placed on {dice.day(bought)}{f' with coupon {coupon}' if coupon else ''}.",
        f"The {goods[0]} and the {goods[1]} arrived damaged, and the {goods[2]} arrived intact.",
        f"We refunded {dice.amount(refund)} of the {dice.amount(int(refund) + dice.randrange(9, 300))} paid.",
        f"Priority is {priority}.",
    )
    return text, {
        "caller": (TEXT, customer),
        "order_date": (DATE, bought.isoformat()),
        "refund": (NUMBER, refund),
        "coupon": (TEXT_OR_NULL, coupon),
        "priority": ({"enum": ["low", "medium", "high"]}, priority),
        "damaged": (TEXTS, goods[:2]),
    }


TEMPLATES = (visit, shipment, ticket)


def documents(count):
    """The templates take turns, so a shorter run is the start of a longer one."""
    for index in range(count):
        template = TEMPLATES[index % len(TEMPLATES)]
        name = f"{template.__name__}-{index // len(TEMPLATES)}"
        text, fields = template(Dice(name))
        schema = {
            "type": "object",
            "properties": {key: kind for key, (kind, _) in fields.items()},
            "required": list(fields),
            "additionalProperties": False,
        }
        values = {key: value for key, (_, value) in fields.items()}
        yield Document(name, template.__name__, text, schema, values)
