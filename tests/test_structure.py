"""Includes and imports run one way."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# What each folder of src/ may include, besides itself and the headers of include/tinyenc/.
BELOW = {
    "platform": set(),
    "files": {"platform"},
    "core": set(),
    "config": {"core"},
    "encodings": {"config"},
    "networks": {"config", "core"},
    "losses": {"config"},
    "optimizers": {"config"},
    "cpu": {"core", "platform"},
    "cuda": {"core", "files", "platform"},
    "api": {"config", "core", "cpu", "cuda", "platform"},
    "checkpoint": {"api", "config", "core", "cpu", "files", "platform"},
    "bindings": {"api", "checkpoint", "config", "core", "cpu", "cuda", "files", "platform"},
}


def folders_included_in(folder):
    texts = [path.read_text("utf-8") for path in folder.rglob("*.*")]
    return set(re.findall(r'#include "(\w+)/', "".join(texts)))


@pytest.mark.parametrize("folder", sorted((ROOT / "src").iterdir()), ids=lambda path: path.name)
def test_a_folder_includes_only_those_below_it(folder):
    assert folders_included_in(folder) - {folder.name, "tinyenc"} <= BELOW[folder.name]


def test_the_public_headers_include_only_each_other():
    assert folders_included_in(ROOT / "include") == {"tinyenc"}


# Headers of the system end in .h, as only our own, those of pybind11 and the intrinsics' also do.
SYSTEM_SPECIFIC = re.compile(
    r"#include <(?!pybind11/|immintrin|arm_neon)[\w/]+\.h>|#include \"platform/(posix|windows)/"
    r"|\b(_WIN32|_MSC_VER|__linux__|__APPLE__|getenv|__builtin_cpu_supports)\b"
    # On Windows these lose letters or throw, and a long has 32 bits.
    r"|\b(path|file|folder|directory)(\(\))?\.(u8)?string\(\)"
    r"|(?<!long )(?<!unsigned )\blong\b(?! long| double)"
)


def test_only_the_platform_folder_knows_the_system():
    found = [
        f"{path.relative_to(ROOT)}: {match[0]}"
        for path in [*(ROOT / "src").rglob("*.*"), *(ROOT / "include").rglob("*.*")]
        if "platform" not in path.relative_to(ROOT).parts
        for line in path.read_text("utf-8").splitlines()
        if (match := SYSTEM_SPECIFIC.search(re.sub(r'//.*|(?<!#include )"[^"]*"', "", line)))
    ]
    assert found == []


def test_no_module_imports_itself_by_way_of_others():
    """Imports inside functions count too."""
    paths = {
        ".".join(path.relative_to(ROOT / "python").with_suffix("").parts): path
        for path in (ROOT / "python").rglob("*.py*")
        if path.suffix != ".pyc"
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}

    def imports_of(path):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names = [f"{node.module}.{alias.name}" for alias in node.names]
                yield from (name if name in paths else node.module for name in names)

    graph = {name: paths.keys() & imports_of(path) for name, path in paths.items()}
    graph["tinyenc._core"] = set()  # Its stub imports only types.
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("tinyenc.config._factory") < order.index("tinyenc._model")
