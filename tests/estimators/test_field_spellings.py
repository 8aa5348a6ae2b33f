"""Which two values in one place are the same, and which are rivals."""

import pytest

from dubito.fields.roles import role_of
from dubito.fields.spellings import RIVAL, SAME, sameness

SAME_VALUES = [
    ("city", "New York", "new york, NY"),
    ("city", "Chicago, IL", "Chicago, Illinois"),
    ("city", "NYC", "New York"),
    ("country", "U.S.", "United States"),
    ("vendor", "Acme", "Acme Corp."),
    ("name", "Novak, Maria", "Maria Novak"),
    ("status", "in_progress", "In progress"),
    ("day", "2026-03-04", "March 4, 2026"),
    ("day", "2026-03-04", "2026-03-04T00:00:00Z"),
    ("time", "15:00", "3 pm"),
    ("total", "$1,200.00", 1200),
    ("total", "49.90", "49.9"),
    ("ratio", 3.14, 3.14159),
    ("weight", "10kg", "10 kg"),
    ("function", "3*x**2 + 1", "3x^2+1"),
    ("path", "./src/", "src"),
    ("phone", "+1 555 010 2233", "(555) 010-2233"),
    ("order_id", "#W1042", "w1042"),
    ("order_id", 1042, "1042"),
]
RIVALS = [
    ("city", "Paris, France", "Paris, TX"),
    ("currency", "USD", "AUD"),
    ("name", "Maria Novak", "Maria Tanaka"),
    ("status", "paid", "not paid"),
    ("plan", "iPhone 15", "iPhone 14"),
    ("language", "C++", "C#"),
    ("day", "2026-03-04", "2025-03-04"),
    ("time", "03:00", "3 pm"),
    ("total", 49.9, 49.95),
    ("total", 49.95, 49.96),
    ("total", -5, 5),
    ("rate", 0.05, 5),
    ("version", "1.10", "1.1"),
    ("weight", "10 kg", "10 lb"),
    ("path", "src/a.py", "src/b.py"),
    ("path", "report.pdf", "report.csv"),
    ("order_id", "ORD-1042", "ORD-1024"),
    ("email", "a.b@example.com", "ab@example.com"),
    ("address", "12 Baker Street, London", "14 Baker Street, London"),
    ("book", "The Old Man and the Sea", "A Farewell to Arms"),
]
FROM = "SELECT name FROM users WHERE "
SAME_SQL = [
    (
        f"{FROM}age > 30 AND city = 'Oslo'",
        "select u.name, u.id from users u where (u.city='Oslo') and 30 < u.age",
    ),
    (f"{FROM}city IN ('Oslo', 'Rome')", f"{FROM}city = 'Rome' OR city = 'Oslo'"),
    (f"{FROM}NOT age >= 18", "SELECT `name` FROM `users` WHERE `age` < 18.0"),
    (f"{FROM}YEAR(joined) = 2025", f"{FROM}joined >= '2025-01-01' AND joined < '2026-01-01'"),
    (f"{FROM}joined > NOW() - INTERVAL '30 days'", f"{FROM}joined >= date('now', '-30 days')"),
    (
        "SELECT city, SUM(paid) AS s FROM users GROUP BY 1 HAVING s > 5 ORDER BY s DESC LIMIT 3",
        "SELECT city, SUM(paid) FROM users GROUP BY city HAVING SUM(paid) > 5 ORDER BY 2 DESC LIMIT 3",
    ),
    (
        f"{FROM}id IN (SELECT user_id FROM orders WHERE total > 9)",
        "SELECT DISTINCT name FROM users JOIN orders o ON o.user_id = users.id WHERE o.total > 9",
    ),
]
RIVAL_SQL = [
    (f"{FROM}age > 30", f"{FROM}age >= 30"),
    (f"{FROM}age > 30", f"{FROM}age > 30 AND city = 'Oslo'"),
    (f"{FROM}age > 30 OR city = 'Oslo'", f"{FROM}age > 30 AND city = 'Oslo'"),
    (f"{FROM}city IN ('Oslo')", f"{FROM}city NOT IN ('Oslo')"),
    (f"{FROM}city IS NULL", f"{FROM}city IS NOT NULL"),
    (f"{FROM}city LIKE '%Oslo%'", f"{FROM}city LIKE '%Rome%'"),
    (f"{FROM}joined > NOW() - INTERVAL '30 days'", f"{FROM}joined > NOW() - INTERVAL '7 days'"),
    ("SELECT name FROM users", "SELECT name FROM staff"),
    ("SELECT name FROM users", "SELECT email FROM users"),
    ("SELECT SUM(paid) FROM users", "SELECT AVG(paid) FROM users"),
    ("SELECT * FROM users ORDER BY age", "SELECT * FROM users ORDER BY age DESC"),
    ("SELECT * FROM users ORDER BY age", "SELECT * FROM users ORDER BY paid"),
    ("DELETE FROM users", "DELETE FROM users WHERE id = 7"),
    ("UPDATE users SET age = 3 WHERE id = 7", "UPDATE users SET age = 4 WHERE id = 7"),
]


def both_ways(key, one, other):
    return {sameness(a, b, role_of((key,), a), lambda _: False) for a, b in ((one, other), (other, one))}


@pytest.mark.parametrize("case", [*SAME_VALUES, *(("query", *pair) for pair in SAME_SQL)], ids=str)
def test_another_spelling_is_the_same_value(case):
    assert both_ways(*case) == {SAME}


@pytest.mark.parametrize("case", [*RIVALS, *(("query", *pair) for pair in RIVAL_SQL)], ids=str)
def test_another_value_is_a_rival(case):
    assert both_ways(*case) == {RIVAL}


def test_prose_that_begins_like_sql_is_prose():
    assert both_ways("note", "Update the customer, she's moved", "Select a new (or old address") == {SAME}
