"""The manual keeps up with the code."""

import re
from pathlib import Path
from typing import get_args

import pytest

from dubito.app.settings import KeySettings, Settings, UpstreamSettings
from dubito.core.report import Report, Revision
from dubito.policy.options import Options
from dubito.policy.policy import Action, Policy
from dubito.scoring.registry import Registry
from dubito.scoring.scorers import NEWEST

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = {path: path.read_text("utf-8") for path in (*ROOT.glob("*.md"), *DOCS.rglob("*.md"))}


def anchors(text):
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.+)", text)
    }


def links(page):
    """Each local link's file and anchor."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page])
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(PAGES[target]), f"{target}#{anchor}"


def test_every_page_is_in_an_index():
    indexes = [DOCS / "README.md", DOCS / "results" / "README.md"]
    listed = {target for index in indexes for target, _ in links(index)}
    assert set(DOCS.glob("*/*.md")) - listed == set()


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        ("signals white-box witnesses fit", Registry.installed(NEWEST).estimators),
        ("api", [*Options.__struct_fields__, *Report.__struct_fields__]),
        ("policies", [*Policy.model_fields, *KeySettings.model_fields, *get_args(Action)]),
        ("policies", Revision.__struct_fields__),
        ("configuration", [*Settings.model_fields, *UpstreamSettings.model_fields]),
    ],
)
def test_each_name_is_on_its_page(pages, names):
    text = "".join(PAGES[DOCS / "reference" / f"{page}.md"] for page in pages.split())
    assert [name for name in names if f"`{name}`" not in text] == []
