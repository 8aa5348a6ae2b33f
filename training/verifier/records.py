"""Records of several like subjects, in the formats that tools and documents use.

A wrong claim mostly takes a neighbouring subject's or field's value, so all its words are in the context.
"""

import json
import re
from random import Random
from typing import NamedTuple

from training.verifier.example import Example
from training.verifier.scenarios import EXAMPLES, Line, Scenario, drawn, dressed, remark

_FIELDS, _FLAGS = 3, 3


class Kind(NamedTuple):
    """A kind of subject. In a wording, S is the subject and V the value."""

    plural: str
    pool: str
    fields: dict[str, tuple[str, str]]
    """By key: the pool, and wordings."""
    flags: dict[str, str]
    """By key: wordings, in which <?:a|b> reads a when the flag is true."""


_KINDS = [
    Kind("hotels", "place", {
        "nightly_rate": ("money", "A night at S costs V/S charges V per night/Rooms at S go for V"),
        "cleaning_fee": ("money", "S adds V for cleaning/The cleaning fee at S is V"),
        "rating": ("stars", "S is rated V/Guests give S V stars"),
        "city": ("city", "S is in V/You'll find S in V"),
        "check_in": ("pm", "You can check in at S from V/Check-in at S begins at V"),
    }, {
        "has_pool": "S <?:has a|has no> swimming pool/There <?:is|isn't> a pool at S",
        "petsAllowed": "S <?:welcomes|does not allow> pets/You <?:can|can't> bring a dog to S",
        "free_parking": "Parking at S <?:is|is not> free/S <?:offers|lacks> complimentary parking",
        "wheelchair_accessible": "S is <?:accessible|not accessible> by wheelchair",
        "airConditioning": "S <?:is|isn't> air-conditioned/S comes <?:with|without> air conditioning",
    }),
    Kind("cafes", "place", {
        "opens": ("am", "S opens at V/Doors at S open at V/S starts serving at V"),
        "closes": ("pm", "S closes at V/S is open until V"),
        "closed_on": ("weekday", "S is shut on Vs/You can't visit S on V"),
        "stars": ("stars", "S holds a V-star rating/S averages V stars"),
        "address": ("street", "S is located at V"),
        "speciality": ("dish", "S is known for its V/The signature dish at S is V"),
    }, {
        "takeaway": "S <?:offers|does not offer> takeout/You <?:can|cannot> get food to go at S",
        "takesBookings": "S <?:accepts|doesn't take> reservations/"
            "Reservations are <?:available|unavailable> at S",
        "terrace": "S <?:has|has no> outdoor seating/Guests <?:can|can't> sit outside at S",
        "wifi": "S <?:provides|does not provide> Wi-Fi/There is <?:wireless|no wireless> internet at S",
        "live_music": "S <?:features|doesn't feature> live music",
        "delivery": "S <?:delivers|does not deliver>/Delivery <?:is|is not> an option at S",
        "kid_friendly": "S is <?:suitable|not suitable> for children/"
            "S <?:is|isn't> good for families with kids",
    }),
    Kind("products", "product", {
        "price": ("money", "The S costs V/The S sells for V/You can buy the S for V"),
        "list_price": ("money", "The S has a list price of V"),
        "weight_g": ("num", "The S weighs V <!grams|kilograms|ounces>"),
        "units_left": ("num", "There are V of the S left/We have V S units remaining"),
        "warranty_years": ("n", "The S has a V-<!year|month> warranty/"
            "The S is guaranteed for V <!years|months>"),
        "colour": ("colour", "The S comes in V/The S is V"),
        "released": ("year", "The S came out in V/The S was launched in V"),
    }, {
        "in_stock": "The S is <?:available|sold out>/The S <?:is|isn't> in stock",
        "bluetooth": "The S <?:supports|lacks> Bluetooth",
        "discontinued": "The S is <?:no longer|still> made/The S <?:has|has not> been discontinued",
        "returnable": "The S <?:can|cannot> be sent back/The S is <?:returnable|non-returnable>",
        "batteryIncluded": "The S ships <?:with|without> a battery",
    }),
    Kind("orders", "code", {
        "total": ("money", "Order S comes to V/The total for S is V"),
        "refunded_amount": ("money", "V was refunded on order S/You got V back for S"),
        "ordered_on": ("date", "Order S was placed on V/You ordered S on V"),
        "expected_delivery": ("date", "Order S should arrive on V/S is due to be delivered on V"),
        "carrier": ("carrier", "Order S is handled by V/V is the carrier for S"),
        "customer": ("person", "Order S belongs to V/V placed order S"),
    }, {
        "paid": "Order S <?:has been paid|is unpaid>/We <?:have|haven't> received payment for S",
        "shipped": "Order S <?:has|has not> shipped/S <?:has left|hasn't left> the warehouse",
        "cancellable": "You <?:can still|can no longer> cancel S",
        "gift_wrap": "Order S <?:is|is not> gift-wrapped",
    }),
    Kind("plans", "plan", {
        "monthly_price": ("money", "S costs V a month/The S plan is V monthly"),
        "annual_price": ("money", "S costs V a year/The S plan is V annually"),
        "max_users": ("num", "S allows <!up to|at least> V users/You can have V people on S"),
        "storage_gb": ("num", "S includes V <!GB|TB> of storage/You get V gigabytes with S"),
        "trial_days": ("days", "S has a V-day trial/You can try S for V <!days|weeks>"),
    }, {
        "refundable": "S <?:can|can't> be refunded/The S plan is <?:refundable|non-refundable>",
        "phone_support": "S <?:comes with|does not come with> phone support",
        "ads": "S <?:shows ads|is ad-free>/You <?:will|won't> see adverts on S",
        "auditLogs": "Audit logs are <?:included in|missing from> S",
        "requires_contract": "S <?:needs a|needs no> contract/"
            "You <?:must|don't have to> sign a contract for S",
    }),
    Kind("employees", "person", {
        "department": ("team", "S works in V/S is part of the V team"),
        "salary": ("sum", "S earns V/S is paid V"),
        "bonus": ("sum", "S received a bonus of V"),
        "start_date": ("date", "S joined on V/S started work on V"),
        "leave_left": ("n", "S has V days of leave remaining"),
        "leave_taken": ("n", "S has used V days of leave"),
        "office": ("city", "S is based in V"),
    }, {
        "remote": "S <?:works|doesn't work> remotely",
        "training_complete": "S <?:has finished|has yet to finish> the training",
        "is_manager": "S <?:is|is not> a manager",
        "on_call": "S <?:is|isn't> on call",
    }),
    Kind("companies", "company", {
        "revenue": ("big", "S brought in V/S reported sales of V"),
        "debt": ("big", "S owes V/S carries V of debt"),
        "growth": ("pct", "S <!grew|shrank> by V"),
        "margin": ("pct", "S has a margin of V"),
        "employees": ("many", "S employs V people/S has a workforce of V"),
        "founded": ("year", "S was established in V/S dates from V"),
        "ceo": ("person", "S is led by V/V runs S"),
    }, {
        "profitable": "S <?:makes|does not make> a profit/S is <?:profitable|unprofitable>",
        "listed": "S <?:is|is not> publicly traded",
        "pays_dividend": "S <?:pays a|pays no> dividend",
    }),
    Kind("flights", "code", {
        "origin": ("city", "Flight S leaves from V/S departs V"),
        "destination": ("city", "Flight S goes to V/S lands in V"),
        "departure": ("am", "Flight S takes off at V"),
        "arrival": ("pm", "Flight S gets in at V/S arrives at V"),
        "fare": ("money", "A seat on S is V/Flight S costs V"),
        "seats_left": ("n", "S has V seats remaining"),
    }, {
        "nonstop": "Flight S <?:is direct|has a stopover>",
        "bag_included": "A bag <?:is|isn't> included on S",
        "delayed": "Flight S <?:is running late|is not delayed>",
        "changeable": "Tickets for S <?:can|cannot> be changed",
    }),
    Kind("courses", "code", {
        "instructor": ("person", "S is taught by V/V teaches S"),
        "enrolled": ("num", "V students have signed up for S/S has V students"),
        "capacity": ("num", "S has room for V/S can take V students"),
        "credits": ("n", "S is worth V credits/You earn V credits for S"),
        "startsOn": ("date", "S begins on V/The first class of S is on V"),
        "exam_date": ("date", "The exam for S is on V"),
    }, {
        "online": "S <?:can|can't> be taken remotely",
        "has_prerequisites": "S <?:requires|does not require> earlier courses",
        "is_full": "S <?:has no places left|still has places>",
        "mandatory": "S is <?:compulsory|optional>/You <?:have to|needn't> take S",
    }),
    Kind("servers", "place", {
        "cpu_cores": ("n", "S has V cores/There are V processors in S"),
        "ram_gb": ("num", "S has V <!GB|MB> of memory"),
        "disk_free_gb": ("num", "S has V GB of space <!left|in use>"),
        "uptime_days": ("days", "S has been running for V <!days|hours>"),
        "os_version": ("version", "S runs version V"),
        "last_patched": ("date", "S was last updated on V"),
        "owner_team": ("team", "V looks after S/S belongs to the V team"),
    }, {
        "reachable": "S <?:is|is not> responding/S is <?:online|offline>",
        "backup_ok": "The backup of S <?:succeeded|failed>",
        "encrypted": "S <?:uses|doesn't use> encryption",
        "needs_reboot": "S <?:has to|doesn't have to> be restarted",
    }),
    Kind("cards", "plan", {
        "credit_limit": ("sum", "You can spend up to V on the S card/The limit on S is V"),
        "current_balance": ("sum", "You owe V on the S card"),
        "min_payment": ("money", "You must pay at least V on S"),
        "annual_fee": ("money", "The S card costs V a <!year|month>"),
        "apr": ("pct", "S charges V interest/The rate on S is V"),
        "cashback": ("pct", "You get V back with S"),
        "due_date": ("date", "Your S payment is due on V"),
    }, {
        "overdue": "Your S payment <?:is late|is not late>",
        "contactless": "You <?:can|can't> tap to pay with S",
        "foreign_fee": "Using S abroad <?:costs extra|costs nothing extra>",
        "activated": "The S card <?:is ready to use|hasn't been activated>",
    }),
    Kind("cars", "product", {
        "mileage": ("many", "The S has done V miles/The S has V miles on the clock"),
        "asking_price": ("sum", "The S is offered at V/The seller wants V for the S"),
        "previous_owners": ("n", "V people have owned the S before"),
        "seats": ("n", "The S carries V people/The S is a V-seater"),
        "model_year": ("year", "The S is from V"),
        "location": ("city", "You can view the S in V"),
    }, {
        "automatic": "The S <?:is|is not> an automatic",
        "accident_history": "The S <?:has|has never> been in a crash",
        "sold": "The S is <?:gone|still for sale>",
        "towHitch": "The S comes <?:with|without> a tow bar",
    }),
    Kind("patients", "person", {
        "age": ("num", "S is V years old/S is aged V"),
        "heart_rate": ("num", "S has a pulse of V"),
        "medication": ("drug", "S takes V/S is on V"),
        "allergy": ("drug", "S is allergic to V/S reacts badly to V"),
        "admitted": ("date", "S came into hospital on V"),
        "next_visit": ("date", "S is due back on V/The next appointment for S is V"),
    }, {
        "smoker": "S <?:smokes|doesn't smoke>",
        "vaccinated": "S <?:has|has not> had the vaccine",
        "discharged": "S <?:has gone home|has not been discharged>",
        "insured": "S <?:has|has no> health cover",
    }),
    Kind("events", "place", {
        "ticket_price": ("money", "Entry to the S festival is V/Tickets for S cost V"),
        "tickets_sold": ("many", "V tickets have gone for S"),
        "date": ("date", "S takes place on V"),
        "sales_close": ("date", "You can buy tickets for S until V"),
        "doors_open": ("pm", "You can get into S from V"),
        "headliner": ("person", "V tops the bill at S"),
        "min_age": ("num", "You must be V or <!older|younger> for S"),
    }, {
        "outdoors": "S is <?:an open-air|an indoor> event",
        "sold_out": "There are <?:no|still> tickets for S",
        "postponed": "S <?:has been put off|has not been postponed>",
        "camping": "You <?:can|cannot> pitch a tent at S",
    }),
]  # fmt: skip
_EXTRAS = (
    "<+, which is a recent change|, according to its manager|, the best in its class|, thanks to high demand>"
)


def nth(_: int, random: Random) -> Example:
    kind = random.choice(_KINDS)
    subjects = random.choice([1, 2, 2, 3])
    fields = random.sample(list(kind.fields), _FIELDS - (subjects == 3))
    flags = random.sample(list(kind.flags), min(len(kind.flags), 1 + _FLAGS - subjects + 1))
    letters = iter("abcdefghijklmnop")
    used = dict.fromkeys((pool for pool, _ in kind.fields.values()), subjects)
    style = random.choice(["json", "json", "nested", "keyed", "rows", "columns", "lists"])
    is_json = style in ("json", "nested", "keyed")
    yes_no = "true|false" if is_json else random.choice(["Yes|No", "yes|no", "true|false", "✅|❌", "✓|✗"])
    records, claims = [], []
    for number in range(1, subjects + 1):
        name = f"{kind.pool}{number}"
        record = {"name": f"<{name}>"}
        for key in fields:
            pool, wordings = kind.fields[key]
            used[pool] += 1
            record[key] = f"<{'@' * is_json}{pool}{used[pool]}>"
            claims.append(_claim(wordings, name, random).replace("\0", f"<{pool}{used[pool]}>"))
        said = []
        for key in flags:
            letter, claim = next(letters), _claim(kind.flags[key], name, random)
            if random.random() < 0.15:
                record[key] = "null" if is_json else "unknown"
                claims.append("~ " + claim.replace("<?:", "<"))
            else:
                record[key] = f"<{letter}:{yes_no}>"
                said.append(claim.replace("<?:", f"<{letter}:"))
        claims += said
        records.append(record)
    if absent := [key for key in kind.flags if key not in flags]:
        claims.append(
            "~ " + _claim(kind.flags[random.choice(absent)], f"{kind.pool}1", random).replace("<?:", "<")
        )
    example = drawn(
        Scenario(kind.plural, [Line(_written(kind, records, flags, style), False, claims)]), random
    )
    remarks = [remark(random, (EXAMPLES / "remarks.txt").read_text(encoding="utf-8").splitlines())]
    return Example(example.passages, dressed(example.claims, random) + remarks[: random.randrange(2)])


def _claim(wordings: str, name: str, random: Random) -> str:
    wording = re.sub(r"\bV(?=s?\b)", "\0", random.choice(wordings.split("/")))
    return re.sub(r"\bS\b", f"<.{name}>", wording) + _EXTRAS * (random.random() < 0.1) + "."


def _written(kind: Kind, records: list[dict[str, str]], flags: list[str], style: str) -> str:
    keys = list(records[0])
    titles = [re.sub(r"_|(?=[A-Z])", " ", key).capitalize() for key in keys]
    rows = [titles, *(list(record.values()) for record in records)]
    if style == "lists":
        items = (
            "\n".join(f"- {title}: {cell}" for title, cell in zip(titles[1:], row[1:], strict=True))
            for row in rows[1:]
        )
        return "\n".join(f"## {row[0]}\n{listed}" for row, listed in zip(rows[1:], items, strict=True))
    if style in ("rows", "columns"):
        table = rows if style == "rows" else [list(column) for column in zip(*rows, strict=True)]
        return "\n".join(f"| {' | '.join(row)} |" for row in [table[0], ["---"] * len(table[0]), *table[1:]])
    document: object = records
    if style == "keyed":
        document = {record["name"]: {key: record[key] for key in keys[1:]} for record in records}
    if style == "nested":
        document = [
            {**{key: r[key] for key in keys if key not in flags}, "features": {key: r[key] for key in flags}}
            for r in records
        ]
    return re.sub(r'"(<\w:true\|false>|null)"', r"\1", json.dumps({kind.plural: document}))
