"""The files that `tinyenc fit` reads and `tinyenc predict` writes through other libraries."""

import re
import sys
from pathlib import Path

import nibabel
import numpy as np
import OpenImageIO as oiio
import pytest
import trimesh
from PIL import Image, ImageOps

from tinyenc.cli import main
from tinyenc.fitting import _meshes, _volumes
from tinyenc.fitting._reading import read_data

ROWS, COLUMNS = np.indices((24, 40))
PHOTO = np.stack([6 * COLUMNS, 10 * ROWS, 255 * ((ROWS // 6 + COLUMNS // 5) % 2)], -1).astype("u1")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PHOTO).save("photo.png")


def run(command):
    return main(command.split())


def test_an_image_with_its_pictures(device, capsys):
    options = f"--device {device} --picture fit.png --plot plots/loss.svg --strict"
    assert run(f"fit photo.png --out run {options}") == 0
    psnr = float(re.search(r"PSNR: (.+) dB, in a file of .*\n$", capsys.readouterr().out)[1])
    original, fit = np.hsplit(np.array(Image.open("fit.png"), int), 2)
    assert psnr > 40 and np.array_equal(original, PHOTO) and np.abs(fit - PHOTO).mean() < 2
    assert "<svg" in Path("plots/loss.svg").read_text()

    assert run("predict run grid whole.png") == run("predict run grid whole.npy") == 0
    assert np.abs(np.array(Image.open("whole.png")) - fit).max() <= 1
    np.save("pixels.npy", np.float32([[39, 0], [3, 20]]))
    assert run("predict run pixels.npy colours.npy") == 0
    np.testing.assert_allclose(
        np.load("colours.npy"), np.load("whole.npy")[[0, 20], [39, 3]], 0, 1e-3
    )
    np.testing.assert_allclose(np.load("colours.npy"), PHOTO[[0, 20], [39, 3]], atol=8)


def save_image(name, pixels):
    height, width, n_channels = pixels.shape
    types = {"float16": "half", "float32": "float", "float64": "double", "uint32": "uint"}
    spec = oiio.ImageSpec(
        width, height, n_channels, types.get(pixels.dtype.name, pixels.dtype.name)
    )
    spec.attribute("oiio:UnassociatedAlpha", 1)
    writer = oiio.ImageOutput.create(name)
    assert writer.open(name, spec) and writer.write_image(pixels.copy()) and writer.close()


def fit_and_predict(name, output):
    assert run(f"fit {name} --out run --steps 60 --batch-size 96 --device cpu") == 0
    assert run(f"predict run grid {output}") == 0
    return read_data(output).values


def assert_near(found, expected):
    assert found.shape == expected.shape
    assert np.abs(found - expected.astype(float)).mean() < 0.03 * np.ptp(expected.astype(float))


RAMPS = np.stack([ROWS, COLUMNS, ROWS + COLUMNS, 2 * COLUMNS], -1)[:8, :12]


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("alpha.PNG", (10 * RAMPS).astype("u1")),
        ("grey-alpha.png", (10 * RAMPS[..., :2]).astype("u1")),
        ("deep.png", (41 * RAMPS[..., :3]).astype("u2")),
        ("signed.tif", (10 * RAMPS[..., 2:3] - 100).astype("i1")),
        ("wide.tif", (2**27 * RAMPS[..., 2:3]).astype(np.uintc)),
        ("tiny.Tiff", 1e-9 * RAMPS[..., 2:3]),
        ("bright.exr", (30 * RAMPS).astype("f2")),
    ],
)
def test_an_image_comes_back_with_its_depth_range_and_channels(name, pixels):
    save_image(name, pixels)
    assert np.array_equal(read_data(name).values, pixels)
    found = fit_and_predict(name, f"back-{name}")
    assert found.dtype == pixels.dtype
    assert_near(found, pixels)


def test_a_format_that_cannot_hold_the_data_gets_its_range_and_says_so(capsys):
    save_image("bright.exr", (30 * RAMPS).astype("f4"))
    assert_near(fit_and_predict("bright.exr", "back.ppm") / 65535, RAMPS[..., :3] / RAMPS.max())
    assert "no alpha" in capsys.readouterr().err
    for name in "back.text", "back", "back.null", "back.nii", "back.jp2":
        assert run(f"predict run grid {name}") == 1 and not Path(name).exists()
    assert run("fit photo.png --out other --picture fit.text") == 1 and not Path("other").exists()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_is_turned_upright(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PHOTO).save("turned.png", exif=exif)
    with Image.open("turned.png") as image:
        assert np.array_equal(read_data("turned.png").values, ImageOps.exif_transpose(image))


def test_a_stack_of_pages_is_a_volume():
    stack = np.uint8([5 * RAMPS[..., 2] + 40 * k for k in range(3)])
    first, *others = map(Image.fromarray, stack)
    for name in "stack.tif", "film.png":
        first.save(name, save_all=True, append_images=others)
    assert_near(fit_and_predict("stack.tif", "back.tif"), stack[..., np.newaxis])
    assert run("predict run grid back.png") == 1
    first.save("mixed.tif", save_all=True, append_images=[Image.fromarray(PHOTO)])
    for name, message in ("film.png", "animated PNG"), ("mixed.tif", "as page 1"):
        with pytest.raises(ValueError, match=message):
            read_data(name)


@pytest.mark.parametrize("name", ["cut.png", "cut.jpg", "cut.tif", "cut.exr"])
def test_an_image_that_is_cut_short_is_refused(name):
    save_image(name, np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    Path(name).write_bytes(Path(name).read_bytes()[:-1000])
    with pytest.raises(ValueError, match=name):
        read_data(name)


@pytest.mark.parametrize(
    ("name", "shape", "kind"),
    [("a.nii.gz", (4, 5, 6), nibabel.Nifti1Image), ("B.Nii", (4, 5, 3, 2), nibabel.Nifti2Image)],
)
def test_a_scan_comes_back_with_its_scaling_and_its_affine(name, shape, kind):
    affine = np.array([[0, -0.5, 0, 30], [0.75, 0, 0, -8], [0, 0, 2.5, 4], [0, 0, 0, 1]])
    counts = np.indices(shape).sum(0).astype(np.int16)
    scan = kind(counts, affine)
    scan.header.set_slope_inter(100, -1024)
    nibabel.save(scan, name.lower())
    Path(name.lower()).rename(name)
    found = fit_and_predict(name, f"back-{name.lower()}")
    assert_near(found.reshape(shape), 100 * counts - 1024)
    back = nibabel.load(f"back-{name.lower()}")
    assert back.shape == shape and np.array_equal(back.affine, affine)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("a.exr", "OpenImageIO", "images"),
        ("a.nii", "nibabel", "volumes"),
        ("a.ply", "igl", "meshes"),
    ],
)
def test_a_missing_extra_and_a_damaged_file_are_named(name, module, extra, monkeypatch, capsys):
    Path(name).write_text("text")
    assert run(f"fit {name} --out run") == 1 and f"error: {name}: " in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, module, None)
    assert run(f"fit {name} --out run") == 1 and f"`{extra}`" in capsys.readouterr().err


@pytest.fixture
def ball(monkeypatch):
    monkeypatch.setattr(_meshes, "N_SAMPLES", 2048)
    monkeypatch.setattr(_meshes, "GRID_SIDE", 16)
    return trimesh.creation.icosphere(2, radius=50).apply_translation([300, -20, 7])


@pytest.mark.parametrize("name", ["a.STL", "a.obj", "a.ply", "a.glb"])
def test_holes_and_flipped_faces_leave_the_distance_to_a_mesh_as_it_is(ball, name):
    faces = ball.faces[1:, ::-1].copy()
    faces[::3] = faces[::3, ::-1]
    trimesh.Trimesh(ball.vertices, faces).export(name)
    data = read_data(name)
    expected = np.linalg.norm(data.points - [300, -20, 7], axis=1) - 50
    assert np.mean(np.abs(data.values[:, 0] - expected) < 1) > 0.99


def test_a_mesh_comes_back_closed_and_facing_outwards(ball, capsys):
    ball.export("ball.stl")
    Path("c.json").write_text(
        '{"encoding": {"n_levels": 2, "base_resolution": 4, "per_level_scale": 2}}'
    )
    assert (
        run("fit ball.stl --out run --config c.json --steps 150 --batch-size 256 --device cpu") == 0
    )
    assert float(re.search(r"on the surface is (.+), in", capsys.readouterr().out)[1]) < 1
    for suffix in _meshes.SUFFIXES:
        assert run(f"predict run grid back{suffix}") == 0
        back = trimesh.load(f"back{suffix}", force="mesh")
        assert back.is_watertight and back.volume == pytest.approx(ball.volume, rel=0.05)
        np.testing.assert_allclose(back.bounds, ball.bounds, atol=2)
    assert run("predict run grid back.png") == 1


def test_a_lone_point_of_the_wrong_sign_gives_no_speck():
    distances = np.linalg.norm(np.indices((16, 16, 16)) - 7.5, axis=0) - 5
    distances[7, 7, 7], distances[1, 1, 1] = 0.1, -0.1
    _meshes.write_mesh("back.ply", distances, [np.arange(16.0)] * 3)
    assert trimesh.load("back.ply").body_count == 1


def test_a_mesh_with_no_inside_is_refused(ball):
    trimesh.Trimesh(ball.vertices, ball.faces[:1]).export("sheet.obj")
    trimesh.PointCloud(ball.vertices).export("cloud.ply")
    for name, message in ("sheet.obj", "encloses some space"), ("cloud.ply", "with triangles"):
        with pytest.raises(ValueError, match=message):
            read_data(name)


@pytest.mark.parametrize(
    "suffix", ["bmp", "gif", "ico", "jp2", "png", "ppm", "sgi", "tga", "tif", "webp"]
)
def test_a_picture_of_another_program_is_read_as_it_reads_it(suffix):
    options = {"lossless": True, "sizes": [PHOTO.shape[1::-1]]}
    Image.fromarray(PHOTO).save(name := f"still.{suffix}", **options)
    with Image.open(name) as image:
        assert np.array_equal(read_data(name).values[..., :3], image.convert("RGB"))


def obj_text(mesh, first_index):
    vertices = [f"v {x} {y} {z}\n" for x, y, z in mesh.vertices]
    return "".join(vertices + [f"f {a} {b} {c}\n" for a, b, c in mesh.faces + first_index])


def test_an_obj_file_as_people_save_it_gives_the_same_mesh(monkeypatch):
    monkeypatch.setattr(_meshes, "N_SAMPLES", 1 << 10)
    monkeypatch.setitem(sys.modules, "charset_normalizer", None)  # trimesh does not bring it.
    first, second = trimesh.creation.box(), trimesh.creation.box().apply_translation([2, 0, 0])
    text = obj_text(first, 1) + obj_text(second, 9)
    for content in [
        text.encode("utf-8-sig"),
        text.encode("utf-16"),
        ("# Würfel\n" + text).encode("latin-1"),
        text.replace(" ", "\t").encode(),
        text.replace("\nv", "\n  v", 1).encode(),
        text.replace("\n", "\r").encode(),
        text.replace("\n", " # a remark\r\n").encode(),
        text.replace(" ", "\\\n ").encode(),
        re.sub(r"(?m)^f (\d+)", r"vt 0 0\nf \1/1", text).encode(),
        (obj_text(first, -8) + obj_text(second, -8)).encode(),
    ]:
        Path("two.obj").write_bytes(content)
        corners = read_data("two.obj").surface.corners
        assert np.array_equal(corners, (first + second).triangles.reshape(-1, 3))
    for first_index in 0, -9:
        Path("two.obj").write_text(obj_text(first, first_index))
        with pytest.raises(ValueError, match=f"a face has the vertex {first_index}, after 8"):
            read_data("two.obj")


@pytest.mark.parametrize("flipped", [0, 5, 12, 17])
def test_a_flipped_face_does_not_fill_a_cavity(flipped, monkeypatch):
    monkeypatch.setattr(_meshes, "N_SAMPLES", 1 << 12)
    cavity = trimesh.creation.box([0.6] * 3)
    cavity.invert()
    hollow = trimesh.creation.box() + cavity
    hollow.faces[flipped] = hollow.faces[flipped, ::-1].copy()
    hollow.export("hollow.stl")
    data = read_data("hollow.stl")
    radii = np.abs(data.points).max(1)
    is_clear = np.abs(data.values[:, 0]) > 0.01
    assert np.array_equal(data.values[is_clear, 0] < 0, np.abs(radii[is_clear] - 0.4) < 0.1)


def test_a_volume_too_long_for_the_first_nifti_is_written_as_the_second():
    volume = np.arange(2**17, dtype="f4").reshape(2, 2**15, 2, 1)
    _volumes.write_nifti("long.nii", volume, None)
    assert np.array_equal(read_data("long.nii").values, volume)
