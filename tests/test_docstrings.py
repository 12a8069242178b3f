"""Every public name has a docstring, its example runs, and docs/api/ shows it."""

import doctest
import inspect
import pkgutil
import re
import sys

import pytest

import api_pages
from api_pages.python import IMPORTS, PAGES, entries_of, members_of, sections_of
from test_public_surface import surface
from tinyenc import schemas

LISTED = "\n".join(surface())
needs_jax = pytest.mark.skipif(sys.version_info < (3, 11), reason="needs Python 3.11")


def each(names):
    """The JAX that tinyenc needs does not exist for Python 3.10."""
    return [pytest.param(name, marks=[needs_jax] if "jax" in name else []) for name in names]


@pytest.mark.parametrize("name", each(re.findall(r"^tinyenc\.[\w.]+", LISTED, re.M)))
def test_a_public_name_has_a_docstring(name):
    owner_name, _, last = name.rpartition(".")
    value, owner = pkgutil.resolve_name(name), pkgutil.resolve_name(owner_name)
    if inspect.isroutine(value) or inspect.isclass(value):
        # PyTorch alone calls `extra_repr`.
        assert "Example" in sections_of(value) or last == "extra_repr"
    elif isinstance(value, property) or inspect.ismodule(value):
        assert sections_of(value)[""]
    else:  # A plain value has no docstring of its own.
        assert re.search(rf"[`.]{last}`|^ +{last}: ", owner.__doc__, re.M)


@pytest.mark.parametrize("page", each(PAGES))
def test_a_page_has_every_name_of_its_package(page):
    package = PAGES[page].package
    text = (api_pages.ROOT / "docs/api" / page).read_text("utf-8")
    names = set(pkgutil.resolve_name(package).__all__) - {"export"}  # That has its own page.
    assert [name for name in names if not re.search(rf"[`.]{name}`", text)] == []


@pytest.mark.parametrize("page", each(PAGES))
def test_the_arguments_that_a_docstring_explains_exist(page):
    for entry in entries_of(page):
        for value in entry.value, *members_of(entry.value).values():
            explained = re.findall(r"^\**(\w+): ", sections_of(value).get("Args", ""), re.M)
            if explained:
                function = value.__init__ if inspect.isclass(value) else value
                assert set(explained) <= set(inspect.signature(function).parameters), value


def run_examples(*values):
    """Each example goes on from the one before it."""
    text = "\n\n".join(sections_of(value).get("Example", "") for value in values)
    imports = "".join(f">>> {line}\n" for word, line in IMPORTS.items() if word in text)
    test = doctest.DocTestParser().get_doctest(imports + text, {}, repr(values[-1]), None, None)
    assert doctest.DocTestRunner().run(test).failed == 0


@pytest.mark.filterwarnings("error::tinyenc.ConfigWarning")
@pytest.mark.parametrize("page", each(PAGES))
def test_the_examples_give_what_they_show(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(pkgutil.resolve_name(PAGES[page].package))
    for entry in entries_of(page):
        run_examples(entry.value)
        for member in members_of(entry.value).values():
            if "Example" in sections_of(member):
                run_examples(entry.value, member)


def test_the_examples_of_the_typed_configs_run():
    for model in filter(inspect.isclass, (getattr(schemas, name) for name in schemas.__all__)):
        run_examples(model)


@needs_jax
def test_the_pages_are_fresh():
    pages = api_pages.pages()
    assert set(pages) == set((api_pages.ROOT / "docs/api").iterdir())
    for path, text in pages.items():
        assert path.read_text("utf-8") == text, f"run tools/generate.py: {path} is stale"
