"""The docs agree with the command line, and name only files and headings that exist."""

import re
from pathlib import Path

import pytest

from docs import option_tables

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FOLDERS = "fraudstream|producer|consumer|trainer|dashboard|console|benchmarks|tests|docs"
PATH = re.compile(rf"(?<![\w/.-])(?:{FOLDERS})/[\w/.-]*[\w/]")
WRITTEN_BY_A_RUN = {"benchmarks/results/"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_option_tables_are_those_of_the_command_line():
    assert option_tables.PAGE.read_text("utf-8") == option_tables.page(), "run make docs"


@each_page
def test_every_relative_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


@each_page
def test_every_path_exists(page):
    paths = set(PATH.findall(prose(page))) - WRITTEN_BY_A_RUN
    # In a table row that begins with a folder, a file name is relative to that folder.
    for folder, rest in re.findall(r"^\| `([\w/]+/)` \|(.+)$", prose(page), re.M):
        paths |= {folder + name for name in re.findall(r"`(\w+\.py)`", rest)}
    assert not [path for path in sorted(paths) if not (ROOT / path).exists()]


def test_the_readme_links_to_every_page():
    linked = {ROOT / link for link in re.findall(r"\]\((docs/[^)#]+)", prose(ROOT / "README.md"))}
    assert set((ROOT / "docs").rglob("*.md")) <= linked


def test_the_source_names_only_pages_that_exist():
    files = [ROOT / "Makefile", ROOT / "docker-compose.yml"]
    files += [file for folder in FOLDERS.split("|") for file in (ROOT / folder).rglob("[!.]*.py")]
    texts = (
        file.read_text("utf-8") for file in files if ".venv" not in file.relative_to(ROOT).parts
    )
    named = {name for text in texts for name in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert not [name for name in sorted(named) if not (ROOT / name).exists()]
