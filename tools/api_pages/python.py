"""The Python pages.

A docstring is plain text, and then any of the sections Args, Attributes, Returns, Raises and
Example, laid out as in Google's style guide.
"""

import importlib
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

from api_pages.markdown import anchor_of, code, joined, table
from tinyenc import schemas
from tinyenc.config._registry import FAMILIES, inner_objects, registry


class Page(NamedTuple):
    title: str
    package: str
    guide: str
    names: str
    """What it shows, in this order. A type that calls only return is given as `module:Name`."""


PAGES = {
    "python.md": Page(
        "NumPy API",
        "tinyenc",
        "python.md",
        """create Encoding create_model Model fit Trainer create_loss training._loss:Loss
        create_optimizer training._optimizer:Optimizer save load load_model load_field read_metadata
        read_config canonicalize devices _results:Level _results:Layer _results:Gradients
        _results:SecondGradients ConfigError ConfigWarning config._diagnostics:Diagnostic
        CheckpointError""",
    ),
    "torch.md": Page(
        "PyTorch API",
        "tinyenc.torch",
        "pytorch.md",
        """Encoding Network NetworkWithInputEncoding Module load save load_field Trainer Loss
        Optimizer ContinuousConv ContinuousConvTranspose continuous_conv continuous_conv_transpose
        continuous_conv_workspace_size free_temporary_memory supports_jit_fusion""",
    ),
    "rays.md": Page(
        "Rays API",
        "tinyenc.torch.rays",
        "rays.md",
        """OccGridEstimator sample_points rendering accumulate_along_rays distortion truncated_exp
        render_weight_from_density render_weight_from_alpha render_transmittance_from_density
        render_transmittance_from_alpha render_visibility_from_density render_visibility_from_alpha
        pack_info ray_aabb_intersect""",
    ),
    "jax.md": Page("JAX API", "tinyenc.jax", "jax.md", "apply flax.Module"),
    "export.md": Page("Export API", "tinyenc.export", "export.md", "cuda slang onnx"),
    "schemas.md": Page("Typed configs", "tinyenc.schemas", "configs.md", "parse"),
}

# A class shows these first.
MAIN_METHODS = ["__call__", "forward", "value_and_gradient", "backward", "double_backward", "jvp"]
MAIN_METHODS += ["step", "predict", "save", "load"]

# What the examples take for granted, by a word that shows the need for it.
IMPORTS = {
    "jax.jit": "import jax",
    "np.": "import numpy as np",
    "torch.": "import torch",
    "tinyenc.": "import tinyenc",
    "tinyenc.jax.": "import tinyenc.jax",
    "tcnn.": "import tinyenc.torch as tcnn",
    "rays.": "import tinyenc.torch.rays as rays",
    "schemas.": "from tinyenc import schemas",
}

# The page with the keys of each family of configs.
KEY_PAGES = {
    "encoding": ("Encodings", "encodings.md"),
    "network": ("Networks", "networks.md"),
    "convolution": ("Convolutions", "convolution-operators.md"),
    "loss": ("Losses", "losses-and-optimizers.md"),
    "optimizer": ("Optimizers", "losses-and-optimizers.md"),
}

_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises|Example):\n", re.MULTILINE)


class Entry(NamedTuple):
    """A function, a class or a method, which has a heading of its own."""

    page: str
    name: str
    """Its whole name, such as tinyenc.torch.Module.save."""
    heading: str
    value: Any

    def link(self, text: str, origin: "Entry") -> str:
        page = "" if self.page == origin.page else self.page
        return f"[`{text}`]({page}#{anchor_of(self.heading)})"


def pages() -> dict[str, str]:
    reference = Reference()
    return {name: reference.page(name) for name in PAGES}


def entries_of(page: str) -> Iterator[Entry]:
    package = PAGES[page].package
    for word in PAGES[page].names.split():
        name = word.rpartition(":")[2]
        yield Entry(page, f"{package}.{name}", name, pkgutil.resolve_name(f"{package}.{word}"))


def members_of(owner: Any) -> dict[str, Any]:
    """A class's public methods and properties. All but `MAIN_METHODS` keep their order."""
    bases = reversed(owner.__mro__) if inspect.isclass(owner) else ()
    ours = [vars(base) for base in bases if base.__module__.startswith("tinyenc")]
    found = {
        name: getattr(member, "__func__", member)
        for members in ours
        for name, member in members.items()
        if name == "__call__" or not name.startswith("_")
        if inspect.isfunction(member) or isinstance(member, property | classmethod)
    }
    return {name: found[name] for name in [*MAIN_METHODS, *found] if name in found}


def sections_of(value: Any) -> dict[str, str]:
    """The parts of a docstring, by title. The text before any title is under ""."""
    if not value.__doc__:
        raise ValueError(f"{value} has no docstring")
    parts = ["", *_SECTION.split(inspect.cleandoc(value.__doc__))]
    texts = (textwrap.dedent(text).strip() for text in parts[1::2])
    return dict(zip(parts[::2], texts, strict=True))


class Reference:
    """All the entries. A member that several classes have is shown once, under the first."""

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}
        self._owners: dict[Any, Entry] = {}
        # A public base class owns its members, so it goes before those that derive from it.
        bases_first = sorted(
            (entry for page in PAGES for entry in entries_of(page)), key=_public_base
        )
        for entry in bases_first:
            self._entries[entry.name] = entry
            for name, member in members_of(entry.value).items():
                owner = self._owners.setdefault(member, entry)
                if _has_heading(member):
                    heading = f"{owner.name.rpartition('.')[2]}.{name}"
                    whole = f"{entry.name}.{name}"
                    self._entries[whole] = Entry(owner.page, whole, heading, member)

    def page(self, name: str) -> str:
        title, package, guide, _ = PAGES[name]
        entries = list(entries_of(name))
        body = [block for entry in entries for block in self._section(entry)]
        if package == "tinyenc.schemas":
            body += _models()
        module = Entry(name, f"{package}.", title, importlib.import_module(package))
        about, *example = self._docstring(module)
        examples = "".join(block for block in [*example, *body] if block.startswith("```pycon"))
        imports = [line for word, line in IMPORTS.items() if word in examples]
        summaries = [[each.link(each.heading, module), _summary(each.value)] for each in entries]
        has_methods = any(block.startswith("### ") for block in body)
        return joined(
            [
                f"# {title}",
                about,
                f"The [guide](../{guide}) shows how all this is used. The examples on this page\n"
                "assume these imports:",
                code("py", "\n".join(imports)),
                "A method's example goes on from the example of its class." if has_methods else "",
                *example,
                table(["name", "what it is"], summaries) if len(entries) > 1 else "",
                *body,
            ]
        )

    def _section(self, entry: Entry) -> Iterator[str]:
        yield f"## `{entry.heading}`"
        yield _signature(entry.name, entry.value)
        members = members_of(entry.value)
        own = {name: each for name, each in members.items() if self._owners[each] == entry}
        rows = [(name, each.__doc__) for name, each in own.items() if not _has_heading(each)]
        yield from self._docstring(entry, rows)
        if base := _public_base(entry):
            yield self._linked(f"It has all the attributes and methods of `{base}`.", entry)
        elif shared := [name for name in members if name not in own]:
            owner = self._owners[members[shared[0]]]
            names = self._linked(", ".join(f"`{name}`" for name in shared), entry)
            yield f"It shares these with {owner.link(owner.name, entry)}: {names}."
        for name in filter(lambda name: _has_heading(own[name]), own):
            member = self._entries[f"{entry.name}.{name}"]
            yield f"### `{member.heading}`"
            yield _signature(member.heading, member.value)
            yield from self._docstring(member)

    def _docstring(self, entry: Entry, properties: Any = ()) -> Iterator[str]:
        sections = sections_of(entry.value)
        yield self._linked(sections[""], entry)
        for titles, rows in (
            (["argument", "meaning"], _items(sections.get("Args", ""))),
            (["attribute", "meaning"], [*_items(sections.get("Attributes", "")), *properties]),
        ):
            if rows:
                yield table(titles, ([f"`{a}`", self._linked(b, entry)] for a, b in rows))
        if "Returns" in sections:
            yield "**Returns:** " + self._linked(sections["Returns"], entry)
        if errors := _items(sections.get("Raises", "")):
            rows = [[self._linked(cell, entry) for cell in (f"`{a}`", b)] for a, b in errors]
            yield table(["raises", "when"], rows)
        if "Example" in sections:
            yield code("pycon", sections["Example"])

    def _linked(self, text: str, origin: Entry) -> str:
        """Turns each quoted name into a link. It is looked for in ever wider scopes, as in code."""
        steps = origin.name.split(".")
        scopes = [".".join([*steps[:end], ""]) for end in range(len(steps), -1, -1)]

        def link(quoted: re.Match[str]) -> str:
            names = (scope + quoted[1] for scope in scopes)
            target = next((self._entries[name] for name in names if name in self._entries), origin)
            return quoted[0] if target == origin else target.link(quoted[1], origin)

        return re.sub(r"`([\w.]+)(?:\(\))?`", link, text)


def _public_base(entry: Entry) -> str:
    """The name of the public class that a class derives from, or else nothing."""
    base = getattr(entry.value, "__base__", object)
    return base.__name__ if base.__module__ == PAGES[entry.page].package else ""


def _has_heading(member: Any) -> bool:
    """A property is a row of its class's table, unless it has an example."""
    return "Example" in sections_of(member) or not isinstance(member, property)


def _items(section: str) -> list[tuple[str, str]]:
    """The pairs of a section whose entries are `name: text`, with further lines indented."""
    return re.findall(r"^(\S+): (.*(?:\n +.*)*)", section, re.MULTILINE)


def _summary(value: Any) -> str:
    return re.split(r"(?<=\.)\s", sections_of(value)[""])[0]


def _signature(name: str, value: Any) -> str:
    """It has no annotations, since they name private aliases. The docstring gives the types."""
    if inspect.isclass(value) and "Args" in sections_of(value):  # Users make no other class.
        value = value.__init__
    if not inspect.isfunction(value):
        return ""
    parameters = inspect.signature(value).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "cls")]
    arguments = str(inspect.Signature(bare)).replace("'", '"')[1:-1]
    if len(name) + len(arguments) <= 86:
        return code("py", f"{name}({arguments})")
    return code("py", f"{name}(\n{textwrap.indent(textwrap.fill(arguments, 84), '    ')}\n)")


def _models() -> Iterator[str]:
    """The generated models differ only in their fields, so each family is one table."""
    for family in FAMILIES:
        title, page = KEY_PAGES[family]
        yield f"## {title}"
        yield (
            f"`{family.title()}` is the union of these models. Their fields are "
            f"[the keys of a config](../{page})."
        )
        names = [entry["name"] for entry in registry(family)]
        rows = [
            [f"`{name}`", sections_of(getattr(schemas, name))[""].split("\n")[0]] for name in names
        ]
        yield table(["model", "what it describes"], rows)
    yield "## Values of a network's keys"
    yield "These go into a network's [activations and its `initialization`](../networks.md)."
    rows = [[f"`{each['otype']}`", each["description"]] for each in inner_objects()]
    yield table(["model", "what it describes"], rows)
