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
        "Otto von Bismarck", "Ursula von der Leyen", "Oscar de la Renta", "metformin 500 mg", "5 µm",
        "Invoice 2024-118\nMüller und Söhne GmbH\nHauptstraße 5, 80331 München\nTotal due: 1,200 EUR",
        "Bäckerei Schön GmbH & Co. KG, Köln. Invoice date 3 May. Net amount 100 EUR, VAT 19%, total 119 EUR",
        "vendor Acme GmbH invoice number 4711 net amount 100 tax rate 19 gross amount 119 payment terms",
        "Société Générale S.A.\n29 boulevard Haussmann, Paris\nInvoice total: 80 EUR\ninfo@socgen.fr",
        '{"vendor": "Zürcher Bürobedarf GmbH", "inv_nr": "RE-77a", "url": "https://buero.ch/rechnung"}',
        '{"lieferant": "Acme GmbH", "betrag": 120}',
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
        "Ibu kota Indonesia adalah Jakarta.", "Siapa presiden pertama Indonesia? Soekarno",
        "Harganya 500 ribu rupiah.",
        "Helsinki on Suomen pääkaupunki.", "Kuka kirjoitti Kalevalan? Elias Lönnrot",
        "Lasku on maksettu eilen.",
        "Ang kabisera ng Pilipinas ay Maynila.", "Sino ang sumulat nito? Jose Rizal",
        "Bukas kami hanggang alas singko.",
        "Mji mkuu wa Kenya ni Nairobi.", "Hà Nội là thủ đô của Việt Nam.", "Eesti pealinn asub mere ääres.",
        "Kedai kami dibuka setiap hari.", "Zagreb je glavni grad Hrvatske.",
        "Bilbo Euskadiko hiri handiena da.",
        "Mae Caerdydd yn brifddinas Cymru.", "Η Αθήνα είναι η πρωτεύουσα.", "القاهرة عاصمة مصر",
        "กรุงเทพเป็นเมืองหลวง",
        '{"status": "ok", "description": "Barang sudah dikirim kemarin sore"}',
    ],
)  # fmt: skip
def test_other_languages(text):
    assert not is_english(text)


def test_a_long_text_is_judged_by_all_its_parts():
    english, indonesian = "The shop opens at nine on weekdays. ", "Toko itu buka pukul sembilan pagi. "
    assert is_english(indonesian + english * 500)
    assert not is_english(english * 200 + indonesian * 300)
