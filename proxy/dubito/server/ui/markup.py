"""Markdown as a tree of plain data, whose texts keep their offsets, so that claims can be shaded in place."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_LINE_END = re.compile(r"\r\n?|\n")

Node = dict[str, Any]
"""Either `text` with its `start`, or a `tag` with `children`."""


@cache
def _parser() -> MarkdownIt:
    """Links, images and HTML stay the text that they are, so that a model's words lead nowhere."""
    off = ["link", "image", "autolink", "reference", "entity", "text_join"]
    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable(off)


def nodes_of(text: str) -> list[Node]:
    """Parse a text."""
    line_starts, at = [0, *(found.end() for found in _LINE_END.finditer(text))], 0

    def placed(words: str) -> Node:
        nonlocal at
        if (start := text.find(words, at, at + len(words) + 1000)) < 0:
            return {"text": words, "start": None}
        at = start + len(words)
        return {"text": words, "start": start}

    def converted(node: SyntaxTreeNode) -> Iterator[Node]:
        nonlocal at
        at = max(at, line_starts[node.map[0]]) if node.map else at
        if node.type in ("text", "text_special"):
            yield placed(node.content)
        elif node.type in ("code_inline", "fence", "code_block"):
            lines = [placed(line) for line in node.content.splitlines(keepends=True)]
            yield {"tag": "code" if node.type == "code_inline" else "pre", "children": lines}
        else:
            children = [one for child in node.children for one in converted(child)]
            is_bare = not node.tag or node.hidden
            yield from (
                children
                if is_bare
                else [{"tag": node.tag, "children": children, "first": node.attrs.get("start")}]
            )

    return [one for child in SyntaxTreeNode(_parser().parse(text)).children for one in converted(child)]
