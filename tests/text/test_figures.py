"""How figures are read."""

import pytest

from dubito.text.figures import figures, unmarked
from dubito.text.terms import terms


def read(text):
    text = unmarked(text)[0]
    return figures(text, terms(text))


@pytest.mark.parametrize(
    ("text", "amount", "unit"),
    [
        ("It costs $1,250.50 today", 1250.5, "dollar"),
        ("It costs 30 EUR", 30, "euro"),
        ("It costs USD 30", 30, "dollar"),
        ("It costs $30 CAD", 30, "cad"),
        ("They raised €2.5M", 2.5e6, "euro"),
        ("They raised £3bn", 3e9, "pound"),
        ("They paid Rs. 4.5 lakh", 450_000, "rupee"),
        ("They paid ₹2 crore", 2e7, "rupee"),
        ("They paid ₹12,50,000", 1_250_000, "rupee"),
        ("It has **7** million visitors", 7e6, None),
        ("It has 7m visitors", 7e6, None),
        ("It is 7m tall", 7, "metre"),
        ("It lost $(1,577) million", 1.577e9, "dollar"),
        ("Allow five business days", 5, "day"),
        ("It takes two and a half hours", 2.5, "hour"),
        ("It rose 4 per cent", 4, "percent"),
        ("Three quarters of them left", 0.75, "fraction"),
        ("It was -4 °C", -4, "celsius"),
        ("Buy two dozen eggs", 24, None),
    ],
)
def test_an_amount_has_its_scale_and_unit(text, amount, unit):
    (figure,) = read(text)
    assert (figure.amount, figure.unit and figure.unit.name) == (pytest.approx(amount), unit)


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        ("at 5 pm", [1020]),
        ("at 17:05", [1025]),
        ("12:30 a.m.", [30]),
        ("noon", [720]),
        ("9-5pm", [540, 1020]),
    ],
)
def test_a_time_is_minutes_from_midnight(text, minutes):
    assert [(figure.kind, figure.face) for figure in read(text)] == [("time", one) for one in minutes]


@pytest.mark.parametrize("text", ["2031-07-04", "July 4, 2031", "the 4th of July 2031", "4. Juli 2031"])
def test_a_date_is_its_day_and_its_year(text):
    assert {(figure.kind, figure.face) for figure in read(text)} == {("date", 704), ("year", 2031)}


def test_the_ends_of_a_range_share_their_unit_and_scale():
    assert [(f.amount, f.unit.name) for f in read("$5 to 8 million")] == [(5e6, "dollar"), (8e6, "dollar")]


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [("3.1%", 3.14, 3.2), ("240 rooms", 240, 243), ("about 250", 243, 230), ("4 stars", 4.1, 4.4)],
)
def test_precision_says_what_a_figure_may_be_rounded_from(text, inside, outside):
    (figure,) = read(text)
    assert (figure.rounds(inside), figure.rounds(outside)) == (True, False)


def test_a_multiplication_sign_is_no_emphasis():
    assert unmarked("*So* **3** * 4 and 2*5 are `12`")[0] == "So 3 * 4 and 2*5 are 12"


def test_a_long_list_of_numbers_with_no_spaces_can_be_read():
    assert read(",".join(map(str, range(9, 900, 6))))[0].face == 9
