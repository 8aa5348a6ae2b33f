import pytest

from dubito.text.terms import normalised, terms


def keys(text):
    return {term.key for term in terms(text)}


@pytest.mark.parametrize(
    "spellings",
    [
        ("1,000", "one thousand", "1000", "a thousand", "1k", "１０００", "١٠٠٠", "1'000", "1000.0"),
        ("2.5 million", "2,500,000", "2.500.000", "$2.5M", "2,5 Millionen", "250万",
         "two million five hundred thousand"),
        ("1.000,5", "1,000.5", "Es sind 1 000,5"),
        ("Es sind 1.000", "1000"),
        ("121", "one hundred and twenty-one", "一百二十一"),
        ("1912", "nineteen twelve", "nineteen hundred and twelve", "一九一二年", "1912년에"),
        ("1984", "nineteen eighty-four"),
        ("0.5", ".5", "1/2", "½", "0,5"),
        ("3rd", "third", "3", "drei", "trois"),
        ("Henry VIII", "Henry the Eighth", "henry viii", "Henry the 8th"),
        ("World War I", "World War One", "the First World War"),
        ("Dec. 3, 1912", "3 December 1912", "1912-12-03", "the 3rd of December, 1912", "12/3/1912",
         "03.12.1912",
         "3. Dezember 1912", "3 de diciembre de 1912", "1912년 12월 3일", "1912年12月3日",
         "December third, 1912"),
        ("-5", "−5", "minus five", "-$5"),
        ("1990-1994", "1990–1994", "from 1990 to 1994"),
        ("3만", "30,000", "三万", "삼만", "3万", "3만입니다"),
        ("1억 2천만", "120 million", "一亿二千万"),
        ("1950s", "the 1950's"),
        ("Café Zürich", "CAFE ZURICH", "Ｃａｆｅ Zu\u0308rich"),
        ("Newton's laws", "Newton’s law"),
        ("opened cities", "opening city", "opens the city"),
        ("moved", "moves", "moving"),
        ("the U.S.", "US", "USA"),
        ("isn't open", "is not open", "never opened"),
        ("서울", "서울은", "서울입니다", "서울에서는", "서울이에요"),
        ("제주도", "제주도는"),
        ("北京", "是北京。", "在北京"),
        ("東京", "東京です"),
        ("タワー", "ﾀﾜｰ"),
        ("Москва", "в Москве"),
        ("l'Italie", "Italie"),
        ("Die Hauptstadt ist Berlin", "Hauptstadt Berlin"),
        ("CO2", "CO₂"),
    ],
    ids=lambda spellings: spellings[0],
)  # fmt: skip
def test_spellings_of_one_thing(spellings):
    assert [keys(text) for text in spellings] == [keys(spellings[0])] * len(spellings)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("-5", "5"), ("1912", "1914"), ("1.5", "15"), ("1.000", "1000"), ("1950s", "1950"), ("C++", "C"),
        ("C#", "C"),
        ("Henry VII", "Henry VIII"), ("vitamin A is good", "vitamin is good"), ("Jane", "Jan"),
        ("3만", "3억"),
        ("사과", "사"), ("काम", "कम"), ("9" * 60, "9" * 59 + "8"), ("3.11.2", "3.2.11"), ("10²", "102"),
        ("Theresa May", "Theresa"), ("Will Smith", "Smith"), ("5 m", "5 million"),
    ],
)  # fmt: skip
def test_different_things(one, other):
    assert keys(one) != keys(other)


@pytest.mark.parametrize(
    "text",
    ["It isn't open", "No.", "Es ist nicht offen", "Ce n'est pas ouvert", "No es la capital",
     "Non è la capitale",
     "Это не столица", "수도가 아닙니다", "열리지 않았다", "不是首都", "首都ではありません"],
)  # fmt: skip
def test_negations(text):
    assert [term.key for term in terms(text) if term.kind == "negation"] == ["not"]


@pytest.mark.parametrize("text", ["Symphony No. 5", "It is not only big", "非常大", "안동", "Dr. No"])
def test_lookalikes_of_negations(text):
    assert all(term.kind != "negation" for term in terms(text))


def test_kinds_and_offsets():
    text = "😀 Sadly, the tower in Paris wasn't 2.5 million m tall."
    assert [(text[term.start : term.end], term.kind) for term in terms(text)] == [
        ("Sadly", "word"), ("tower", "word"), ("Paris", "name"), ("wasn't", "negation"),
        ("2.5 million", "number"), ("m", "word"), ("tall", "word"),
    ]  # fmt: skip


@pytest.mark.parametrize("text", ["The Who", "A", "It", "はな", "∞", "भारत"])
def test_a_text_never_loses_all_its_words(text):
    assert [text[term.start : term.end] for term in terms(text)] == text.split()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("**Paris**.", " paris"),
        ("The  Beatles", "Beatles!"),
        ('"Ｐａｒｉｓ"', "_Paris_"),
        ("an apple", "Apple"),
    ],
)
def test_normalised_joins(one, other):
    assert normalised(one) == normalised(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [("C++", "C"), ("-5", "5"), (".5", "5"), ("5%", "5"), ("2*3*4", "234"), ("A and B", "and B"),
    ("A", "The"),
     ("A major", "major"), ("5!", "5"), ("2²", "22"), ("?", "!"), ("A*", "A"), ("5'", '5"'),
     ("__init__", "init")],
)  # fmt: skip
def test_normalised_keeps_apart(one, other):
    assert normalised(one) != normalised(other)
