"""The architecture page's list of what a new encoding needs is whole, and each step is enforced."""

import re
from pathlib import Path

import pytest

import tinyenc
import tinyenc.export
from samples import SAMPLES

ROOT = Path(__file__).parent.parent
GENERATED = {"python/tinyenc/schemas/_models.py"}
# NRC is made of triangle waves, which is a use of the encoding and no part of it.
USES = {"src/encodings/nrc.cpp"}


def listed_files():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    section = page.partition("## Adding an encoding")[2].partition("\n## ")[0]
    return set(re.findall(r"`([\w/]+\.\w+)`", section))


def test_the_page_lists_every_source_file_that_knows_an_encoding():
    sources = [
        path
        for folder in ("include", "src", "python/tinyenc")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in {".h", ".cpp", ".cuh", ".py", ".slang"}
    ]
    knowing = {
        path.relative_to(ROOT).as_posix()
        for path in sources
        if re.search("TriangleWave|triangle_wave", path.read_text("utf-8"))
    }
    listed = {name for name in listed_files() if name.startswith(("include", "src", "python"))}
    assert knowing - GENERATED - USES == listed


def test_the_listed_files_exist():
    assert [name for name in listed_files() if not (ROOT / name).is_file()] == []


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "empty"])
def test_every_encoding_has_a_shader(name, tmp_path):
    encoding = tinyenc.create(*SAMPLES[name])
    tinyenc.export.slang(tmp_path, encoding, encoding.init_params())
    assert list(tmp_path.glob("*.slang"))
