"""Every public name has a docstring, its example runs, and docs/api/ shows it."""

import doctest
import inspect
import pkgutil
import re
import sys
import textwrap

import pytest

from manual import DOCS, ROOT, blocks_of
from test_public_surface import surface
from tinyenc import schemas

LISTED = "\n".join(surface())
PACKAGES = {
    "jax.md": "tinyenc.jax",
    "python.md": "tinyenc",
    "rays.md": "tinyenc.torch.rays",
    "torch.md": "tinyenc.torch",
}
SECTION = re.compile(r"^(Args|Attributes|Returns|Raises|Examples):\n", re.M)
needs_jax = pytest.mark.skipif(sys.version_info < (3, 11), reason="needs Python 3.11")


def each(names):
    """The JAX that tinyenc needs does not exist for Python 3.10."""
    return [pytest.param(name, marks=[needs_jax] if "jax" in name else []) for name in names]


def sections_of(value):
    """The parts of a docstring, by title. The text before any title is under ""."""
    parts = ["", *SECTION.split(inspect.cleandoc(value.__doc__ or ""))]
    return dict(zip(parts[::2], map(textwrap.dedent, parts[1::2]), strict=True))


def shown_on(page):
    """The objects that a page asks mkdocstrings for, and the functions of its subpackages."""
    for name in re.findall(r"^::: (.*)", (DOCS / "api" / page).read_text("utf-8"), re.M):
        value = pkgutil.resolve_name(name)
        yield value
        if inspect.ismodule(value) and name != PACKAGES[page]:
            yield from filter(inspect.isfunction, (getattr(value, x) for x in value.__all__))


def members_of(owner):
    """A class's public methods and properties."""
    bases = reversed(owner.__mro__) if inspect.isclass(owner) else ()
    found = {
        name: getattr(member, "__func__", member)
        for base in bases
        if base.__module__.startswith("tinyenc")
        for name, member in vars(base).items()
        if name == "__call__" or not name.startswith("_")
        if inspect.isfunction(member) or isinstance(member, property | classmethod)
    }
    return found.values()


@pytest.mark.parametrize("name", each(re.findall(r"^tinyenc\.[\w.]+", LISTED, re.M)))
def test_a_public_name_has_a_docstring(name):
    owner_name, _, last = name.rpartition(".")
    value, owner = pkgutil.resolve_name(name), pkgutil.resolve_name(owner_name)
    if inspect.isroutine(value) or inspect.isclass(value):
        # PyTorch alone calls `extra_repr`.
        assert "Examples" in sections_of(value) or last == "extra_repr"
    elif (isinstance(value, property) and value.__doc__) or inspect.ismodule(value):
        assert sections_of(value)[""]
    else:  # A plain value has no docstring of its own.
        assert re.search(rf"[`.]{last}`|^ +{last}: ", owner.__doc__, re.M)


@pytest.mark.parametrize("page", each(PACKAGES))
def test_a_page_has_every_name_of_its_package(page):
    package, shown = pkgutil.resolve_name(PACKAGES[page]), list(shown_on(page))
    names = set(package.__all__) - {"__version__"}
    assert [name for name in names if getattr(package, name) not in shown] == []


def test_the_cpp_page_has_every_public_header():
    shown = re.findall(r'^--8<-- "(.*)"', (DOCS / "api/cpp.md").read_text("utf-8"), re.M)
    assert {ROOT / name for name in shown} == set(ROOT.glob("include/tinyenc/*.h"))


@pytest.mark.parametrize("page", each(PACKAGES))
def test_the_arguments_that_a_docstring_explains_exist(page):
    for shown in shown_on(page):
        for value in shown, *members_of(shown):
            explained = re.findall(r"^\**(\w+): ", sections_of(value).get("Args", ""), re.M)
            if explained:
                function = value.__init__ if inspect.isclass(value) else value
                assert set(explained) <= set(inspect.signature(function).parameters), value


def run_examples(page, *values):
    """Each example goes on from the one before it, and the first from the page's imports."""
    names = {}
    exec(dict(blocks_of(DOCS / "api" / page))["py"], names)
    text = "\n\n".join(sections_of(value).get("Examples", "") for value in values)
    test = doctest.DocTestParser().get_doctest(text, names, repr(values[-1]), None, None)
    assert doctest.DocTestRunner().run(test).failed == 0


@pytest.mark.filterwarnings("error::tinyenc.ConfigWarning")
@pytest.mark.parametrize("page", each(PACKAGES))
def test_the_examples_give_what_they_show(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for shown in shown_on(page):
        run_examples(page, shown)
        for member in members_of(shown):
            if "Examples" in sections_of(member):
                run_examples(page, shown, member)


def test_the_examples_of_the_typed_configs_run():
    for model in filter(inspect.isclass, (getattr(schemas, name) for name in schemas.__all__)):
        run_examples("python.md", model)
