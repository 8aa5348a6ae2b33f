import pytest

from dubito.text.conclusion import conclusion


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Step 1: add.\nFinal Answer: $18", "$18"),
        ("Add them.\n**Final Answer:**\n\n**18**.", "18"),
        ("She sells 9.\n#### 18", "18"),
        (r"So we get $\boxed{\frac{1}{2}}$.", r"\frac{1}{2}"),
        ("The answer is 12. No, wait. The answer is 18.5. Hope this helps!", "18.5"),
        ("Final Answer: 9 * 2 = $18", "$18"),
        ("16 - 7 = 9 eggs are left. 9 * 2 = $18.", "$18"),
        ("16 - 7 = 9 eggs. 9 x 2 = 18. So she makes $18 in 1 day.", "$18"),
        ("계산하면 정답은 18입니다.", "18입니다"),
    ],
)
def test_conclusion(text, expected):
    assert conclusion(text).of(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "", "It opened in 1912 and shut in 1914.", "2 + 2 = 4", "Final Answer:", "#### 3 reasons\nIt is big.",
        "The answer is complicated. " + "Rome fell for many reasons. " * 10,
        "The answer is Paris. It has 9 million people.",
    ],
)  # fmt: skip
def test_prose_has_none(text):
    assert conclusion(text) is None
