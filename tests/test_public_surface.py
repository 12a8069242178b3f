"""A program that follows the manual keeps working. public_surface.txt has the names that released
manuals show, and the operators that stored programs call. Each may gain optional arguments.
"""

import argparse
import importlib
import inspect
import itertools
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pydantic
import pytest
import torch

import tinyenc
import tinyenc.torch
from tinyenc import _results, cli
from tinyenc.config import _diagnostics

# Programs get these from calls, and read their fields.
RESULTS = [
    _diagnostics.Diagnostic,
    _results.Gradients,
    _results.Layer,
    _results.Level,
    _results.SecondGradients,
]
MADE_ONLY_BY_US = (tinyenc.Encoding, tinyenc.Model, tinyenc.torch.Module)


def signature_of(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))


def members_of(cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("tinyenc")]
    return sorted({name for base in own for name in vars(base) if not name.startswith("_")})


def describe(name, value):
    if inspect.isfunction(value) or inspect.ismethod(value):
        yield name + signature_of(value)
    elif not inspect.isclass(value):
        yield name
    elif issubclass(value, pydantic.BaseModel):
        yield f"{name}({', '.join(value.model_fields)})"
    elif issubclass(value, Exception):
        yield f"{name}: {value.__base__.__name__}"
    else:
        yield name if value in MADE_ONLY_BY_US else name + signature_of(value.__init__)
        if tinyenc.torch.Module not in value.__mro__[1:]:  # That lists what they all have.
            for member in members_of(value):
                yield from describe(f"{name}.{member}", getattr(value, member))


def is_at_hand(name):
    """The JAX that tinyenc needs does not exist for Python 3.10."""
    return sys.version_info >= (3, 11) or not name.startswith("tinyenc.jax")


def surface():
    packages = [each.name for each in pkgutil.walk_packages(tinyenc.__path__, "tinyenc.")]
    public = (name for name in packages if "._" not in name and is_at_hand(name))
    for package in ["tinyenc", *sorted(public)]:
        module = importlib.import_module(package)
        for name in sorted(module.__all__):
            yield from describe(f"{package}.{name}", getattr(module, name))
    for result in RESULTS:
        yield f"result {result.__name__}({', '.join(result._fields)})"
    for module in tinyenc.torch.Encoding(1, {"otype": "Empty"}), tinyenc.torch.ContinuousConv(1, 1):
        names = {*vars(module), *module._parameters} - {*vars(torch.nn.Module())}
        public = sorted(name for name in names if not name.startswith("_"))
        yield f"attributes of {type(module).__name__}: {', '.join(public)}"
    # A saved program of torch.export names these.
    for name in sorted(torch._C._dispatch_get_all_op_names()):
        if name.startswith("tinyenc::"):
            yield str(getattr(torch.ops.tinyenc, name.removeprefix("tinyenc::")).default._schema)
    for command in cli._COMMANDS:
        parser = argparse.ArgumentParser(f"tinyenc {command}", add_help=False)
        importlib.import_module(f"tinyenc.cli._{command}").add_arguments(parser)
        yield " ".join(parser.format_usage().split()[1:])


def serves(line, released):
    """Whether a line of `surface` takes every use that the released line took."""
    if released.startswith(("tinyenc ", "attributes ", "tinyenc.schemas.")):  # These go by name.
        return {*re.findall(r"[\w.-]+", released)} <= {*re.findall(r"[\w.-]+", line)}
    (name, before), (other, now) = (
        (words[0], words[1:]) for words in (re.split(r"\(|, |\)$", s) for s in (released, line))
    )
    positional = [*itertools.takewhile(lambda word: word not in ("*", ""), before)]
    is_optional = all("=" in word or word == "*" for word in {*now} - {*before})
    is_kept = now[: len(positional)] == positional and {*before} <= {*now}
    return name == other and is_kept and (is_optional or name.startswith("result "))


def test_what_a_released_manual_shows_is_still_there():
    listed = Path(__file__).with_name("public_surface.txt").read_text().splitlines()
    lines = list(surface())
    kept = [each for each in listed if not is_at_hand(each) or any(serves(x, each) for x in lines)]
    assert kept == listed


@pytest.mark.parametrize(
    ("line", "is_served"),
    [
        ("f(a, b=1, c=2, *, d=3, strict=False)", True),
        ("f(a, c=2, b=1, *, strict=False)", False),
        ("f(a, b=2, *, strict=False)", False),
        ("f(a, b=1, *, needed, strict=False)", False),
        ("f(a, b=1)", False),
    ],
)
def test_only_an_optional_argument_may_be_added(line, is_served):
    assert serves(line, "f(a, b=1, *, strict=False)") == is_served


def test_importing_tinyenc_reaches_its_subpackages():
    program = "import tinyenc; tinyenc.schemas.parse({'otype': 'Grid'}); tinyenc.export.slang"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
    assert not hasattr(tinyenc, "schema")
