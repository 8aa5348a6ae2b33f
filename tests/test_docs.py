"""The manual keeps up with the code."""

import re
from pathlib import Path

import pytest

from dubito.app.settings import KeySettings, Settings, UpstreamSettings
from dubito.policy.options import Options
from dubito.policy.policy import Policy
from dubito.scoring.registry import Registry
from dubito.scoring.scorers import NEWEST

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}


def anchors(text):
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.+)", text)
    }


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(PAGES[target]), f"{file}#{anchor}"


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("methods", Registry.installed(NEWEST).estimators),
        ("api", Options.__struct_fields__),
        ("policies", [*Policy.model_fields, *KeySettings.model_fields]),
        ("configuration", [*Settings.model_fields, *UpstreamSettings.model_fields]),
    ],
)
def test_each_name_is_on_its_page(page, names):
    assert [name for name in names if f"`{name}`" not in PAGES[ROOT / "docs" / f"{page}.md"]] == []
