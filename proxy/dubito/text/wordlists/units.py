"""Units, currencies and scales, as they are written beside a number."""

from typing import NamedTuple


class Unit(NamedTuple):
    """A unit, and how to convert it to its dimension's base unit. Each currency is a dimension."""

    name: str
    dimension: str
    factor: float = 1.0
    offset: float = 0.0


def _units(dimension: str, table: dict[str, float]) -> dict[str, Unit]:
    """Each key lists the spellings of one unit, and the first is its name."""
    return {
        spelling: Unit(spellings.split()[0], dimension, factor)
        for spellings, factor in table.items()
        for spelling in spellings.split()
    }


HOUR, DAY = 3600.0, 86_400.0
YEAR = 365.25 * DAY
MONTH = YEAR / 12

_CURRENCIES = (
    "dollar $ us$ usd buck",
    "euro € eur",
    "pound £ gbp",
    "yen ¥ jpy 円",
    "rupee ₹ inr rs",
    "yuan cny rmb 元",
    "won ₩ krw 원",
    "franc chf",
    "rouble ruble ₽",
    *("cad c$ ca$", "aud a$ au$", "brl r$", "peso mxn", "sek", "nok", "dkk", "pln zł", "aed", "btc"),
)
CURRENCIES = {
    spelling: Unit(name, f"money:{name}")
    for spellings in _CURRENCIES
    for name in spellings.split()[:1]
    for spelling in spellings.split()
}
PERCENT = Unit("percent", "share", 0.01)
FRACTION = Unit("fraction", "share")
UNITS = {
    **CURRENCIES,
    **_units("money:dollar", {"cent ¢": 0.01}),
    **_units("money:pound", {"pence": 0.01}),
    **_units("share", {"percent % ％ pct percentage prozent pourcent प्रतिशत": 0.01, "bps": 1e-4}),
    **_units("length", {"metre meter m": 1, "kilometre kilometer km": 1e3, "mile mi": 1609.344}),
    **_units("length", {"centimetre centimeter cm": 0.01, "millimetre millimeter mm": 1e-3}),
    **_units("length", {"foot feet ft": 0.3048, "inch inches": 0.0254, "yard yd": 0.9144}),
    **_units("mass", {"gram g": 1, "kilogram kilo kg": 1e3, "milligram mg": 1e-3, "tonne ton": 1e6}),
    **_units("mass", {"microgram mcg µg μg": 1e-6, "pound lb": 453.592, "ounce oz": 28.3495}),
    **_units("volume", {"litre liter l": 1, "millilitre milliliter ml": 1e-3, "gallon gal": 3.78541}),
    **_units("volume", {"teaspoon tsp": 0.00492892, "tablespoon tbsp": 0.0147868}),
    **_units("area", {"hectare ha": 1e4, "acre": 4046.86, "m² m2 sqm": 1, "km² km2": 1e6}),
    **_units("speed", {"km/h kph kmh": 1 / 3.6, "mph": 0.44704, "m/s": 1, "knot": 0.514444}),
    **_units("data", {"kilobyte kb": 1e3, "megabyte mb": 1e6, "gigabyte gb": 1e9, "terabyte tb": 1e12}),
    **_units("bandwidth", {"kbps": 1e3, "mbps": 1e6, "gbps": 1e9}),
    **_units("power", {"watt": 1, "kilowatt kw": 1e3, "megawatt mw": 1e6, "gigawatt gw": 1e9}),
    **_units("energy", {"wh": 1, "kwh": 1e3, "mwh": 1e6, "gwh": 1e9}),
    **_units("frequency", {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}),
    **_units("duration", {"millisecond ms": 1e-3, "second sec": 1, "minute min": 60, "hour hr h": HOUR}),
    **_units("duration", {"day": DAY, "week wk": 7 * DAY, "month mo": MONTH, "year yr annum": YEAR}),
    **_units("duration", {"decade": 10 * YEAR}),
    **dict.fromkeys(("°c", "℃", "celsius"), Unit("celsius", "temperature")),
    **dict.fromkeys(("°f", "℉", "fahrenheit"), Unit("fahrenheit", "temperature", 5 / 9, -160 / 9)),
}
PERIODS = {"hourly": HOUR, "daily": DAY, "weekly": 7 * DAY, "monthly": MONTH, "quarterly": 3 * MONTH}
PERIODS |= dict.fromkeys(("yearly", "annually", "annual"), YEAR)

SCALES = {"dozen": 12, "thousand": 1e3, "k": 1e3, "lakh": 1e5, "lac": 1e5, "लाख": 1e5, "हजार": 1e3}
SCALES |= {"million": 1e6, "mn": 1e6, "mln": 1e6, "crore": 1e7, "cr": 1e7, "करोड़": 1e7}
SCALES |= {"billion": 1e9, "bn": 1e9, "trillion": 1e12, "tn": 1e12}
LETTER_SCALES = {"m": 1e6, "mm": 1e6, "b": 1e9, "t": 1e12}
"""These are scales only in an amount of money, or as a capital that touches its number."""
FRACTIONS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "tenth": 10}
