"""Score a scripted answer through the proxy, and read its claims."""
# ruff: noqa: E501

from tests.support.proxy import chat_body


async def scored(proxy, answer, samples=(), question="Tell me about it.", **options):
    """The report, once its offsets have been seen to hold."""
    given = [{"text": sample} for sample in samples]
    body = chat_body(question, answer=answer, samples=given, uncertainty=options)
    report = (await proxy.post("/v1/uncertainty", body)).report
    assert all(answer[claim["start"] : claim["end"]] == claim["text"] for claim in report["claims"])
    return report


def texts(report):
    return [claim["text"] for claim in report["claims"]]


def flagged(report):
    return [claim for claim in report["claims"] if claim["flagged"]]


def focus(claim):
    start, end = (claim["focus"][edge] - claim["start"] for edge in ("start", "end"))
    assert 0 <= start < end <= len(claim["text"])
    return claim["text"][start:end]


# A source, an answer with a gap, what fills the gap rightly and wrongly, and the focus of the wrong one.
LANGUAGES = [
    ("도시의 인구는 30,000명이다. 시청은 1912년에 지어졌다.", "시청은 1912년에 지어졌습니다. 인구는 {} 명입니다.", "3만", "5만", "5만"),
    ("호텔은 서울에 있다. 호텔은 주차를 제공한다.", "호텔은 서울에 있습니다. 호텔은 주차를 {}.", "제공합니다", "제공하지 않습니다", None),
    ("这座桥于1912年开通。桥长30000米。", "桥长三万米。这座桥在{}年开通。", "1912", "1914", "1914"),
    ("この橋は1912年に開通した。長さは30,000メートルである。", "橋は1912年に開通しました。長さは{}メートルです。", "3万", "4万", "4万"),
    ("Die Brücke wurde am 3. Mai 1912 eröffnet. Sie ist 1.000 Meter lang.", "Sie ist 1000 Meter lang. Die Brücke wurde am 3. Mai {} eröffnet.", "1912", "1914", "1914"),
    ("Le pont a été inauguré en 1912. Il est ouvert aux voitures.", "Le pont a été inauguré en 1912. Il {} aux voitures.", "est ouvert", "n'est pas ouvert", None),
    ("The hotel stands in Lisbon. It has 1,000 rooms.", "The hotel stands in Lisbon. It has {} rooms.", "one thousand", "two thousand", "two thousand"),
    ("The hotel stands in Lisbon. It opened in 1912.", "The hotel stands in Lisbon. It opened in {}.", "1912", "1914", "1914"),
    ("The hotel stands in Lisbon. Fees are not refundable.", "The hotel stands in Lisbon. Fees {} be refunded.", "can't", "can", None),
    ("It opened in 1912. It was designed by Ana Costa.", "It opened in 1912. It was designed by {}.", "Ana Costa", "Rui Lobo", "Rui Lobo"),
]  # fmt: skip
