"""The architecture page's lists of what a new part needs are whole, and each step is enforced."""

import re
from pathlib import Path

import pytest
import torch

import tinyenc
import tinyenc.export
import tinyenc.torch as tcnn
from cases import uniform
from reference.network import ACTIVATIONS
from samples import SAMPLES
from tinyenc.config._registry import registry

ROOT = Path(__file__).parent.parent
# NRC is made of triangle waves, which is a use of the encoding and no part of it.
USES = {"src/encodings/nrc.cpp"}
NETWORK_FIELDS = {field["key"]: field for field in registry("network")[0]["fields"]}


def listed_files(heading="Adding an encoding"):
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    section = page.partition(f"## {heading}")[2].partition("\n## ")[0]
    return set(re.findall(r"`([\w/]+\.\w+)`", section))


def sources_that_match(pattern):
    return {
        path.relative_to(ROOT).as_posix()
        for folder in ("include", "src", "python/tinyenc")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in {".h", ".cpp", ".cuh", ".py", ".slang"}
        and re.search(pattern, path.read_text("utf-8"))
    }


@pytest.mark.parametrize(
    ("heading", "pattern"),
    [("Adding an encoding", "TriangleWave|triangle_wave"), ("Adding an activation", "Squareplus")],
)
def test_the_page_lists_every_source_file_that_knows_the_example(heading, pattern):
    listed = listed_files(heading)
    sources = {name for name in listed if name.startswith(("include", "src", "python"))}
    assert sources_that_match(pattern) - USES == sources


@pytest.mark.parametrize("part", ["an encoding", "an activation", "a kind of layer"])
def test_the_listed_files_exist(part):
    names = listed_files(f"Adding {part}")
    assert names
    assert [name for name in names if not (ROOT / name).is_file()] == []


@pytest.mark.parametrize("name", NETWORK_FIELDS["activation"]["choices"])
def test_a_convolution_has_every_activation_of_the_reference(name):
    plain, activated = (
        tcnn.ContinuousConv(2, 3, {"extent": 1.0, "activation": each}, device="cpu").double()
        for each in ("None", name)
    )
    activated.load_state_dict(plain.state_dict())
    features, positions = 4 * uniform(20, 2, seed=0), uniform(20, 3, seed=1)
    expected = ACTIVATIONS[name](plain(features, positions))
    torch.testing.assert_close(activated(features, positions), expected)


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "empty"])
def test_every_encoding_has_a_shader(name, tmp_path):
    encoding = tinyenc.create(*SAMPLES[name])
    tinyenc.export.slang(tmp_path, encoding, encoding.init_params())
    assert list(tmp_path.glob("*.slang"))
