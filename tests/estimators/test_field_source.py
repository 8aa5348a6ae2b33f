"""Whether the context has a field's value: yes, no, or words cannot tell."""

import pytest

from dubito.fields.context import ValueIndex

DATES = "Sent on March 4th, 2026 and due 15 April 2026."
PEOPLE = "Maria Novak and Kenji J. Tanaka met Ada King Byron."


@pytest.mark.parametrize(
    ("context", "value", "expected"),
    [
        (DATES, "2026-03-04", True),
        (DATES, "2026-04-15", True),
        (DATES, "2026-03-15", False),
        (DATES, "2026-04-03", False),
        (DATES, "2025-03-04", False),
        (DATES, "March 4", True),
        (DATES, "March 15", False),
        (DATES, "2026-03-04T00:00:00Z", True),
        (DATES, "2026-03-04T09:00:00Z", None),
        ("Due 2026-03-04.", "4 March 2026", True),
        ('{"due": "2026-03-04T15:30:00Z"}', "2026-03-04T15:30:00Z", True),
        ("Fällig am 4. März 2026.", "2026-03-04", True),
        ("마감은 2026년 3월 4일입니다.", "2026-03-04", True),
        ("締切は2026年3月4日です。", "2026-03-05", False),
        ("Due 04/03/2026.", "2026-03-04", True),
        ("Due on 4 March.", "2026-03-04", None),
        ("Book it for tomorrow.", "2026-03-04", None),
        ("On 4 March 2026 at 3pm.", "2026-03-04T15:00:00", True),
        ("On 4 March 2026 at 3pm.", "2026-03-04T03:00:00", False),
        ("At 3:30.", "15:30", True),
        ("It cost $1,200.50.", 1200.5, True),
        ("It cost $1,200.50.", 1200, False),
        ("It cost $1,200.50.", 120050, None),
        ("Der Preis ist 1.234,50 € und nicht mehr.", 1234.5, True),
        ("Twelve boxes at $79k.", 12, True),
        ("Twelve boxes at $79k.", 79000.0, True),
        ("가격은 3만 원입니다.", 30000, True),
        ("A dose of 0.00001 g.", 1e-5, True),
        ("A discount of 15%.", 0.15, None),
        ("Nothing was refunded.", 0, None),
        (PEOPLE, "Novak, Maria", True),
        (PEOPLE, "Kenji Tanaka", True),
        (PEOPLE, "Ada Byron", True),
        (PEOPLE, "Maria Tanaka", False),
        (PEOPLE, "Maria Smith", False),
        ("김민수가 서울에서 주문했다.", "김민수", True),
        ("김민수가 서울에서 주문했다.", "박지훈", False),
        ("田中太郎は東京に住んでいる。", "大阪", False),
        ("Заказ для Ивана Петрова.", "Иван", True),
        ('{"name": "Zo\\u00eb", "note": "one\\nOslo"}', "Zoë", True),
        ('{"name": "Zo\\u00eb", "note": "one\\nOslo"}', "Oslo", True),
        ("Write to Ada@example.com or bob@test.org.", "ada@example.com", True),
        ("Write to Ada@example.com or bob@test.org.", "ada@test.org", False),
        ("Call (555) 010-2233.", "+15550102233", True),
        ("Call (555) 010-2233.", "+15550102234", False),
        ("Order PO-1441.", "PO-1441", True),
        ("Order ord_a1b2.", "ord_a1b3", False),
        ("Order 1441.", "PO-1414", False),
        ("It cost $5 in Germany.", "USD", None),
        ("How warm is it?", "celsius", None),
        ("Ada wants a refund for the lamp.", "Customer wants a refund for the lamp", True),
        ("Ada wants a refund for the lamp.", "A refund of 40 dollars for the lamp", False),
        ("Ada wants a refund for the lamp.", "Shipping was slow and the box was wet", None),
        ("True or false", True, None),
        ("", "", None),
    ],
)
def test_a_value_is_found_in_any_spelling_but_only_as_a_whole(context, value, expected):
    assert ValueIndex([context], frozenset()).has(value) is expected
