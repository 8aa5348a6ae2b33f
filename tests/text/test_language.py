import pytest

from dubito.text.language import is_english


@pytest.mark.parametrize(
    "text",
    [
        "", "1912", "Paris", "Leonardo da Vinci", "Charles de Gaulle", "François Mitterrand", "die hard cast",
        "What is the capital of France? Paris",
        "Who wrote À la recherche du temps perdu? Marcel Proust",
        "The capital of South Korea is Seoul (서울).",
        "What is the capital of China in Chinese?\n北京",
        "It was written by Лев Толстой in 1869.",
        "cast members orange new black season five",
    ],
)  # fmt: skip
def test_english(text):
    assert is_english(text)


@pytest.mark.parametrize(
    "text",
    [
        "한국의 수도는 어디입니까? Seoul", "中国的首都是北京。", "日本の首都は東京です。",
        "iPhone은 Apple이 만들었다",
        "Was ist die Hauptstadt von Frankreich? Paris", "Berlin ist groß.",
        "Quelle est la capitale de la France ?",
        "La capital de España es Madrid.", "Roma è la capitale d'Italia.", "Столица России — Москва.",
        "Amsterdam is de hoofdstad van Nederland.",
        "Suomen pääkaupunki on Helsinki ja se sijaitsee etelässä.",
        "Türkiye'nin başkenti neresidir?", "Ibu kota negara itu adalah kota yang sangat besar.",
        "What is the capital of Germany? Die Hauptstadt von Deutschland ist Berlin.",
    ],
)  # fmt: skip
def test_other_languages(text):
    assert not is_english(text)
