"""The links, anchors and source paths in the Markdown files lead somewhere."""

import re
from urllib.parse import unquote

import pytest

from support.tools import ROOT, need, run

pytestmark = pytest.mark.unsanitized

FENCED = re.compile(r"^ *```.*?^ *```", re.M | re.S)
CODE = re.compile(r"`([^`]+)`")
LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)")
HEADING = re.compile(r"^#+ +(.*)", re.M)
SOURCE_PATH = re.compile(r"(?:src|tests|docs)/[^\s:]*")
ALTERNATIVES = re.compile(r"\{([^{}]*)\}")
PLACEHOLDER = re.compile(r"<\w+>|\b[A-Z]{2,}\b(?!\.md)")


@pytest.fixture(scope="module")
def pages():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    listing = run(need("git"), "ls-files", "-z", "*.md", cwd=ROOT).stdout
    found = [ROOT / name for name in listing.split("\0") if name]
    assert ROOT / "README.md" in found
    return found


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them: a repeated heading gets -1, -2 and so on."""
    found = set()
    for heading in HEADING.findall(prose(page)):
        text = LINK.sub("", heading).strip().lower()
        anchor = base = re.sub(r"[^\w -]", "", text).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{base}-{repeats}"
        found.add(anchor)
    return found


def link_resolves(page, link):
    path, _, anchor = unquote(link).partition("#")
    target = page.parent / path if path else page
    if not target.exists():
        return False
    return not anchor or target.suffix != ".md" or anchor in anchors(target)


def path_resolves(path):
    """A path may have wildcards, alternatives such as {c,h}, and placeholders such as NAME."""
    if group := ALTERNATIVES.search(path):
        before, after = path[: group.start()], path[group.end() :]
        return all(path_resolves(before + each + after) for each in group[1].split(","))
    return any(ROOT.glob(PLACEHOLDER.sub("*", path).rstrip("/")))


def test_relative_links_and_anchors_resolve(pages):
    broken = [
        f"{page.relative_to(ROOT)}: {link}"
        for page in pages
        for link in LINK.findall(CODE.sub("", prose(page)))
        if not re.match(r"\w+:", link) and not link_resolves(page, link)
    ]
    assert not broken, "\n".join(broken)


def test_source_paths_exist(pages):
    missing = [
        f"{page.relative_to(ROOT)}: {path[0]}"
        for page in pages
        for code in CODE.findall(prose(page))
        if (path := SOURCE_PATH.match(code)) and not path_resolves(path[0])
    ]
    assert not missing, "\n".join(missing)
