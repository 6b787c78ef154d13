"""The manual builds as a site, its links lead somewhere, and its reference is whole."""

import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer
from markdown_it import MarkdownIt

import sojourn as sj
from sojourn.cli import build_app

pytest.importorskip("zensical")

ROOT = Path(__file__).parents[2]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.ids, self.links, self.fetched = html, set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.ids.add(attrs.get("id"))
        if (address := attrs.get("href") or attrs.get("src")) is not None:
            (self.links if tag == "a" else self.fetched).append(urlsplit(address))


@cache
def read(path):
    """A built page, or a Markdown file with the anchors that a repository browser gives its headings."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".html":
        return Page(text)
    page = Page(MarkdownIt("commonmark").enable("table").render(text))
    for heading in re.findall(r"<h\d>(.*)</h\d>", page.html):
        page.ids.add(re.sub(r"<.*?>|&\w+;|[^\w -]", "", heading).lower().replace(" ", "-"))
    return page


def broken_links(paths, within):
    for path in paths:
        for link in {*read(path).links, *read(path).fetched}:
            if not link.scheme:
                target = (path.parent / unquote(link.path)).resolve() if link.path else path
                found = target.exists() and target.is_relative_to(within)
                if not found or (link.fragment and unquote(link.fragment) not in read(target).ids):
                    yield f"{path.relative_to(within)}: {link.geturl()}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Built from a copy, since the generator writes only beside its configuration."""
    folder = tmp_path_factory.mktemp("manual").resolve()
    for name in ("docs", "scripts", "src"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("zensical.toml", "CHANGELOG.md"):
        shutil.copy(ROOT / name, folder)
    command = [sys.executable, "-m", "zensical", "build", "--strict"]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr
    return folder / "site"


@pytest.fixture(scope="module")
def pages(site):
    return [path for path in site.rglob("*.html") if path.name != "404.html"]


def test_every_link_and_anchor_of_the_site_leads_somewhere(site, pages):
    assert list(broken_links(pages, site)) == []


def test_every_link_and_anchor_leads_somewhere_in_the_repository():
    assert list(broken_links([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")], ROOT.resolve())) == []


def test_a_broken_link_or_anchor_is_found(tmp_path):
    (tmp_path / "a.md").write_text("# One `b`, two\n[x](#one-b-two) [y](a.md#three) [z](b.md)")
    assert sorted(broken_links([tmp_path / "a.md"], tmp_path)) == ["a.md: a.md#three", "a.md: b.md"]


def test_the_site_fetches_nothing_from_another_host(pages):
    assert [link.geturl() for path in pages for link in read(path).fetched if link.netloc] == []


def test_every_page_is_in_the_navigation():
    sections = tomllib.loads((ROOT / "zensical.toml").read_text())["project"]["nav"]
    listed = [page for section in sections for pages in section.values() for page in pages]
    assert sorted(listed) == sorted(path.relative_to(ROOT / "docs").as_posix() for path in ROOT.glob("docs/**/*.md"))


def test_a_page_has_the_same_tables_lists_and_examples_on_the_site_as_in_the_repository(site):
    def blocks(html):
        return [len(re.findall(f"<{tag}[ >]", html)) for tag in ("tr", "td", "li", "pre", "em", "strong")]

    for path in ROOT.glob("docs/**/*.md"):
        if "{{ " not in read(path).html:
            built = read(site / path.relative_to(ROOT / "docs").with_suffix(".html")).html
            assert blocks(built.partition("<article")[2].partition("</article>")[0]) == blocks(read(path).html), path


def test_the_reference_has_every_public_name_and_result_with_a_docstring(site):
    entries = set().union(*(read(path).ids for path in site.glob("reference/*.html")))
    assert {f"sojourn.{name}" for name in sj.__all__} <= entries
    assert [name for name in sj.__all__ if not getattr(sj, name).__doc__] == []
    results = runpy.run_path(ROOT / "scripts" / "reference.py")["results"]()
    assert {"Estimate", "Hitting", "LabelledVector"} <= {each.name for each in results.values()}
    assert results.keys() <= entries
    assert [path for path, each in results.items() if not each.docstring] == []


def test_no_docstring_is_misread_as_markup(site):
    for path in site.glob("reference/*.html"):
        assert re.findall(r".{0,60}<(?:em|blockquote)>.{0,60}", read(path).html) == [], path.name


def test_the_reference_has_every_option_of_every_subcommand(site):
    sections = read(site / "reference" / "command.html").html.split('<h2 id="')[1:]
    listed = {section.partition('"')[0]: section for section in sections}
    for name, command in typer.main.get_command(build_app()).commands.items():
        flags = [flag for each in command.params if not each.hidden for flag in each.opts if flag.startswith("-")]
        assert [flag for flag in flags if flag not in listed[name]] == [], name
