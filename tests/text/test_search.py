from dubito.text.search import SentenceIndex
from dubito.text.terms import terms

TEXT = "The tower is tall. The tower opened in 1889. Cats purr. The tower is iron. The tower is tall."


def relevant(text, query, limit):
    return [sentence.span.of(text) for sentence in SentenceIndex(text).search(terms(query), limit)]


def test_rare_terms_rank_first():
    assert relevant(TEXT, "The tower was opened in 1912.", 2) == [
        "The tower opened in 1889.",
        "The tower is tall.",
    ]


def test_nothing_shared_gives_nothing():
    assert relevant(TEXT, "It is a dog.", 3) == relevant("", "tower", 3) == []


def test_a_repeated_sentence_comes_once():
    assert relevant(TEXT, "tall", 3) == ["The tower is tall."]


def test_finds_one_sentence_among_thousands_alike():
    text = " ".join(f"The shop sold item {n} today." for n in range(5000))
    assert relevant(text, "The shop sold item 4321.", 1) == ["The shop sold item 4321 today."]


def test_finds_a_rare_combination_of_common_terms():
    text = " ".join(f"Shop {shop} sold item {item}." for shop in range(100) for item in range(100, 200))
    assert relevant(text, "Shop 99 sold item 199.", 1) == ["Shop 99 sold item 199."]


def test_reads_through_korean_particles():
    assert relevant("부산은 항구입니다. 서울은 수도입니다.", "수도는 서울이다", 5) == ["서울은 수도입니다."]
