"""Pages are built as trees, so that every text is escaped without anyone remembering to."""

from xml.etree.ElementTree import Element


def tag(name: str, /, *content: Element | str, **attributes: str | float) -> Element:
    """`class_` stands for `class`, and `text_anchor` for `text-anchor`. Text comes before any element."""
    element = Element(
        name,
        {
            key.rstrip("_").replace("_", "-"): value if isinstance(value, str) else f"{value:.1f}"
            for key, value in attributes.items()
        },
    )
    element.text = "".join(item for item in content if isinstance(item, str))
    element.extend(item for item in content if isinstance(item, Element))
    return element
