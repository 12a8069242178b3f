"""The manual's examples run as written, and its pages are sound on GitHub and on the site."""

import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from manual import DOCS, PAGES, ROOT, blocks_of, name_of, prose_of

# Other pages' commands need files that the reader brings.
PAGES_WITH_COMMANDS = {"install", "choosing", "fitting", "configs", "export"}
MANUAL = [page for page in PAGES if page.is_relative_to(DOCS) and page != DOCS / "index.md"]


def statements_of(session):
    """Python for a console's `tinyenc` commands. What `cat` shows becomes that file."""
    for command, output in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.M):
        program, _, arguments = command.partition(" ")
        if program == "cat":
            yield f"__import__('pathlib').Path({arguments!r}).write_text({output!r}, 'utf-8')"
        elif program == "tinyenc":
            line = f'"{sys.executable}" -m {command}'
            yield f"__import__('subprocess').run({line!r}, shell=True, check=True)"


def script_of(page):
    parts = []
    for language, text in blocks_of(page):
        if language == "python":
            parts.append(text)
        elif language == "console" and page.stem in PAGES_WITH_COMMANDS:
            parts += statements_of(text)
    return "\n".join(parts)


def links_of(page):
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", list(filter(script_of, PAGES)), ids=name_of)
def test_the_examples_run(page, tmp_path):
    if page.name == "python.md" and sys.version_info < (3, 11):
        pytest.skip("needs Python 3.11")
    pixels = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "photo.jpg")
    script = tmp_path / "example.py"
    script.write_text(script_of(page), "utf-8")
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    for target, anchor in links_of(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors_of(target), f"{target}#{anchor}"


@pytest.mark.parametrize("page", MANUAL, ids=name_of)
def test_the_index_and_the_site_list_a_page(page):
    assert page.resolve() in {target for target, _ in links_of(DOCS / "index.md")}
    assert f'"{page.relative_to(DOCS).as_posix()}"' in (ROOT / "zensical.toml").read_text("utf-8")


def test_no_page_has_syntax_that_only_the_site_renders():
    pattern = re.compile(r"^(?::::|!!!|\?\?\?|===) |\{:? ?#[\w-]+ ?\}$", re.M)
    guides = [page for page in PAGES if page.parent != DOCS / "api"]
    assert [name_of(page) for page in guides if pattern.search(prose_of(page))] == []


def test_no_page_installs_tinyenc_by_its_bare_name():
    """The name is not ours on PyPI, so such a command could fetch a stranger's package."""
    pattern = re.compile(r"""pip install [^\n`]*(?<![\w/.-])tinyenc(\[[\w,]*\])?(['"`]|$)""", re.M)
    assert [name_of(page) for page in PAGES if pattern.search(page.read_text("utf-8"))] == []


def test_the_install_page_has_every_extra_for_users():
    settings = (ROOT / "pyproject.toml").read_text("utf-8")
    table = settings.split("[project.optional-dependencies]")[1].split("\n[")[0]
    extras = set(re.findall(r"^(\w+) = ", table, re.M)) - {"docs", "lint", "test"}
    assert set(re.findall(r"^\| `([a-z]+)` \|", prose_of(DOCS / "install.md"), re.M)) == extras
