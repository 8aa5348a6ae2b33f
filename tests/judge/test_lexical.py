import pytest

from dubito.core.judging import Pair, Relation
from dubito.judge.lexical import LexicalJudge, relate_all

CAPITAL = "What is the capital of France?"
LARGER = "Which is larger, Paris or London?"
CHOICE = "Which city is in France?\nA) London\nB) Paris\nC) Rome"
DOCUMENT = "The hall was planned in 1912 and opened in 1914. " * 10 + "When did it open?"


def relate(pair):
    return relate_all([pair])[0]


def both_ways(question, one, other):
    return relate(Pair(question, one, other)), relate(Pair(question, other, one))


@pytest.mark.parametrize(
    ("question", "one", "other"),
    [
        (CAPITAL, "Paris", "It's Paris."),
        (CAPITAL, "Paris", "The capital of France is Paris."),
        (
            CAPITAL,
            "I think it is Paris.",
            "Sure! The answer is **Paris**. Let me know if you need more help.",
        ),
        ("How many?", "1,000", "one thousand"),
        ("When?", "Dec. 3, 1912", "1912-12-03"),
        ("Who?", "Tchaikovsky", "Tschaikowski"),
        ("Who?", "Barack Obama", "Obama"),
        ("Who?", "H. H. Asquith", "Herbert Henry Asquith"),
        ("Who?", "J.K. Rowling", "Joanne Kathleen Rowling"),
        ("Who?", "Spider-Man", "Spiderman"),
        ("Where?", "the United States", "the U.S."),
        ("Which?", "Mount Kilimanjaro", "Kilimanjaro"),
        ("Is Paris in France?", "Yes", "Yes, Paris is in France."),
        ("Is Paris in Spain?", "No.", "Paris is not in Spain."),
        (LARGER, "London", "London is larger than Paris."),
        (CHOICE, "B", "Paris"),
        ("한국의 수도는 어디입니까?", "서울", "한국의 수도는 서울입니다."),
        ("中国的首都是哪里？", "北京", "中国的首都是北京。"),
        ("日本の首都はどこですか？", "東京です。", "日本の首都は東京です。"),
        ("Was ist die Hauptstadt von Italien?", "Rom", "Die Hauptstadt von Italien ist Rom."),
    ],
)
def test_same_meaning(question, one, other):
    assert all(relation.entails for relation in both_ways(question, one, other))


@pytest.mark.parametrize(
    ("question", "one", "other"),
    [
        ("", "It opened in 1914", "It opened in 1912"),
        (
            "",
            "The old iron tower in central Paris opened in 1914.",
            "The old iron tower in central Paris opened in 1912.",
        ),
        ("", "It opened on 3 May 1912.", "It opened on 3 June 1912."),
        ("", "It is -5 degrees.", "It is 5 degrees."),
        ("", "The drug is safe.", "The drug is not safe."),
        ("", "Sales rose by 5% in 2020.", "Sales fell by 5% in 2020."),
        ("When?", "5 am", "5:00 p.m."),
        ("When?", "10:11", "11:10"),
        ("", "x = a + b", "x = a - b"),
        ("", "It is 5 km long.", "It is 5 miles long."),
        ("", "Das Museum ist geöffnet.", "Das Museum ist nicht geöffnet."),
        ("", "서울은 수도입니다.", "서울은 수도가 아닙니다."),
        ("", "上海是首都。", "上海不是首都。"),
        ("", "인구는 3만 명입니다.", "인구는 5만 명입니다."),
        (CAPITAL, "Paris", "Lyon"),
        (CAPITAL, "Paris", "It is not Paris."),
        (CAPITAL, "Paris, not Lyon", "Lyon, not Paris"),
        ("Who?", "George Washington", "George Bush"),
        ("Who?", "John Adams", "Samuel Adams"),
        ("Who?", "Henry VII", "Henry VIII"),
        ("Where?", "Austria", "Australia"),
        ("Is Paris in France?", "Yes, it is.", "No, it is not."),
        (LARGER, "Paris is larger than London.", "London is larger than Paris."),
        (CHOICE, "A", "B) Paris"),
        (DOCUMENT, "It was inaugurated in 1912.", "It was inaugurated in 1914."),
        ("한국의 수도는?", "서울입니다", "부산입니다"),
    ],
)
def test_contradiction(question, one, other):
    assert all(relation.contradicts for relation in both_ways(question, one, other))


@pytest.mark.parametrize(
    ("question", "detailed", "brief"),
    [
        ("When?", "3 December 1912", "1912"),
        ("Who?", "John Lennon and Paul McCartney", "John Lennon"),
        ("", "It opened in 1912. It was not popular. It shut in 1950.", "It opened in 1912."),
        (
            "",
            "The old iron tower in central Paris opened in 1912.",
            "The old iron tower in central Paris opened.",
        ),
    ],
)
def test_detail_entails_one_way(question, detailed, brief):
    forward, backward = both_ways(question, detailed, brief)
    assert forward.entails
    assert not backward.entails
    assert not backward.contradicts


@pytest.mark.parametrize(
    ("question", "premise", "hypothesis"),
    [
        ("Where?", "Virginia", "West Virginia"),
        ("Which metal?", "It is a soft, shiny metal called lead.", "It is a soft, shiny metal called tin."),
        ("Who won?", "Spain beat Italy.", "Italy beat Spain."),
        ("", "It is legal.", "It is illegal."),
        ("", "Cats purr.", "The tower is not open."),
        ("", "The tower is tall.", "The tall tower is not open."),
    ],
)
def test_no_entailment(question, premise, hypothesis):
    assert not relate(Pair(question, premise, hypothesis)).entails


def test_another_subject_is_no_contradiction():
    assert not relate(
        Pair("", "He died in London in 1950.", "The museum opened its doors in 1912.")
    ).contradicts


def test_denying_one_name_leaves_room_for_another():
    assert not any(relation.contradicts for relation in both_ways("", "It is not Paris.", "It is Lyon."))


def test_entailment_is_graded():
    premises = ["red, green and blue", "red and green", "red", "pink"]
    grades = [relate(Pair("Which colours?", premise, premises[0])).entailment for premise in premises]
    assert 1 == grades[0] > grades[1] > grades[2] > grades[3] == 0


@pytest.mark.parametrize("premise", ["I don't know.", "I'm not sure if it is Paris.", ""])
@pytest.mark.parametrize("hypothesis", ["Paris", "I don't know."])
def test_a_refusal_entails_nothing(premise, hypothesis):
    assert relate(Pair(CAPITAL, premise, hypothesis)) == Relation(0, 0)


@pytest.mark.parametrize("padding", ["", " It is big." * 2000], ids=["inline", "offloaded"])
async def test_the_judge_answers_in_order(padding):
    pairs = [Pair(CAPITAL, premise + padding, "Paris") for premise in ("Paris.", "Lyon.", "Paris.")]
    relations = await LexicalJudge().compare(pairs)
    assert relations == [relate(pair) for pair in pairs]
    assert [relation.entails for relation in relations] == [True, False, True]


@pytest.mark.parametrize(
    ("result", "is_rival"), [("3", True), ("12", True), ("6", False), ("6, since 6 times 2 is 12", False)]
)
def test_a_result_that_is_one_of_the_questions_numbers_can_be_disputed(result, is_rival):
    relation = relate(
        Pair("What is the GCD of 12 and 6?", f"The GCD of 12 and 6 is {result}.", "The GCD of 12 and 6 is 6.")
    )
    assert (relation.contradiction > 0.5, relation.entails) == (is_rival, not is_rival)


@pytest.mark.parametrize("fence", ["```", "~~~"])
def test_replies_that_differ_only_in_their_code_do_not_agree(fence):
    one, other = (f"The server uses this port.\n{fence}\nport = {port}\n{fence}" for port in (8080, 443))
    assert not any(relation.entails for relation in both_ways("Which port?", one, other))
