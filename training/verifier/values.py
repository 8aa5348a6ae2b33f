"""Made-up values for the authored examples. Each has a form for data and one for prose."""

import calendar
from collections.abc import Callable
from random import Random
from typing import NamedTuple


class Value(NamedTuple):
    data: str
    prose: str


Pool = Callable[[Random], Value]

_SPELLED = ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
_SYLLABLES = "ba cor del fen gal hal ka lum mar nor or pel quin ros sol tav ul ver wes zan tri lo mi dex"


def _plain(make: Callable[[Random], str]) -> Pool:
    return lambda random: Value(text := make(random), text)


def _one_of(listed: str) -> Pool:
    choices = [choice.strip() for choice in listed.split(",")]
    return _plain(lambda random: random.choice(choices))


def _coined(random: Random, endings: str) -> str:
    return "".join(random.sample(_SYLLABLES.split(), 2)) + random.choice(endings.split(","))


def _small(random: Random) -> Value:
    number = random.randint(2, 12)
    return Value(str(number), _SPELLED[number - 2] if random.random() < 0.4 else str(number))


def _money(low: int, high: int) -> Pool:
    def pool(random: Random) -> Value:
        whole, cents = random.randint(low, high), random.choice(["", "", "", ".99", ".50", ".25"])
        return Value(f"{whole}{cents}", f"${whole:,}{cents}")

    return pool


def _many(random: Random) -> Value:
    number = random.randint(11, 950) * random.choice([100, 100, 1000])
    return Value(str(number), f"{number:,}")


def _date(random: Random) -> Value:
    year, month, day = random.randint(2021, 2027), random.randint(1, 12), random.randint(1, 28)
    name = calendar.month_name[month]
    prose = random.choice([f"{name} {day}, {year}", f"{name} {day}", f"{day} {name} {year}"])
    return Value(f"{year}-{month:02}-{day:02}", prose)


def _time(first: int, last: int) -> Pool:
    def pool(random: Random) -> Value:
        hour, minute = random.randint(first, last), random.choice(["00", "00", "00", "30", "30", "15", "45"])
        clock, half = f"{(hour - 1) % 12 + 1}:{minute}", "AM" if hour < 12 else "PM"
        forms = [f"{clock} {half}", f"{clock.removesuffix(':00')} {half}", f"{clock} {half.lower()}"]
        return Value(f"{hour:02}:{minute}", random.choice(forms))

    return pool


_GIVEN = _one_of(
    "Maria, James, Aisha, Chen, Priya, Tomas, Elena, Omar, Grace, Daniel, Yuki, Sofia, Liam, Fatima,"
    "Noah, Ingrid, Carlos, Hannah, Ravi, Amara, Peter, Lucy, Kofi, Nadia, Victor, Mei,"
    "Samuel, Olga, Diego, Ruth"
)
_FAMILY = _one_of(
    "Lopez, Carter, Khan, Wang, Patel, Novak, Rossi, Haddad, Okafor, Berg, Tanaka, Silva, Murphy,"
    "Weber, Dubois, Kim, Jensen, Walsh, Ivanov, Mensah, Cohen, Reyes, Bennett, Singh,"
    "Fischer, Nguyen, Brooks, Costa"
)

POOLS: dict[str, Pool] = {
    "n": _small,
    "num": _plain(lambda random: str(random.choice([random.randint(13, 99), random.randint(3, 90) * 10]))),
    "many": _many,
    "days": _one_of("3, 5, 7, 10, 14, 15, 20, 21, 28, 30, 45, 60, 90"),
    "pct": _plain(lambda random: f"{random.choice([random.randint(2, 60), random.randint(11, 199) / 10])}%"),
    "dec": _plain(lambda random: f"{random.randint(11, 99) / 10}"),
    "stars": _one_of("2.5, 3, 3.5, 4, 4.5, 3.8, 4.2, 4.7, 2, 5"),
    "fee": _money(3, 39),
    "money": _money(40, 900),
    "sum": _money(1000, 90_000),
    "big": _plain(lambda random: f"${random.randint(11, 990) / 10} {random.choice(['million', 'billion'])}"),
    "year": _plain(lambda random: str(random.randint(1985, 2025))),
    "past": _plain(lambda random: str(random.randint(1720, 1975))),
    "date": _date,
    "am": _time(5, 11),
    "pm": _time(13, 23),
    "weekday": _one_of(",".join(calendar.day_name)),
    "month": _one_of(",".join(calendar.month_name[1:])),
    "code": _plain(lambda r: r.choice(["", "A", "BK", "TX-", "R", "ORD-"]) + str(r.randint(1000, 99_999))),
    "digits": _plain(lambda random: str(random.randint(1000, 9999))),
    "version": _plain(lambda random: f"{random.randint(1, 14)}.{random.randint(0, 12)}"),
    "phone": _plain(lambda random: f"555-01{random.randint(10, 99)}"),
    "email": _plain(lambda r: r.choice(["help", "billing", "care", "team", "desk", "info"]) + "@example.com"),
    "name": _GIVEN,
    "person": _plain(lambda random: f"{_GIVEN(random).prose} {_FAMILY(random).prose}"),
    "company": _plain(lambda random: _coined(random, "a,ix, Labs, Group, Systems,on").title()),
    "product": _plain(lambda random: _coined(random, " X, Air, Mini, 200, One, Max,o").title()),
    "place": _plain(lambda random: _coined(random, "ton,ford,ville,mouth,berg,a").title()),
    "drug": _plain(lambda random: _coined(random, "mab,pril,statin,zole,cillin,fen").title()),
    "plan": _one_of(
        "Basic, Starter, Plus, Pro, Team, Business, Premium, Standard, Growth, Lite, Gold, Silver"
    ),
    "city": _one_of(
        "Lisbon, Denver, Osaka, Toronto, Nairobi, Austin, Munich, Leeds, Sydney, Chicago, Madrid,"
        "Seattle, Dublin, Mumbai, Boston, Oslo, Lyon, Atlanta, Milan, Singapore, Prague, Phoenix, Lima, Seoul"
    ),
    "country": _one_of(
        "Canada, Germany, Japan, Brazil, India, France, Kenya, Mexico, Norway, Spain, Australia,"
        "Italy, Poland, Chile, Ireland, Vietnam, Egypt, Sweden"
    ),
    "colour": _one_of("black, white, red, blue, green, grey, silver, yellow, orange, purple"),
    "carrier": _one_of("UPS, FedEx, DHL, USPS, Royal Mail, DPD"),
    "item": _one_of(
        "backpack, desk lamp, blender, keyboard, jacket, monitor, kettle, yoga mat, phone case, office chair,"
        "toaster, tent, printer, watch, suitcase, camera"
    ),
    "dish": _one_of(
        "ramen, lasagna, brisket, pad thai, clam chowder, burrito, cheesecake, risotto, fried chicken, curry,"
        "salmon, tiramisu, falafel, omelette"
    ),
    "team": _one_of("Finance, Legal, Marketing, Sales, Engineering, Support, Security, Operations, Design"),
    "street": _plain(
        lambda r: f"{r.randint(2, 980)} {r.choice(['Oak', 'Mill', 'Harbor', 'King', 'Elm'])} Street"
    ),
}
