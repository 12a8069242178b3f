"""Samples the signed distance to a mesh, and makes a mesh of a field's zero level."""

from __future__ import annotations

import io
import itertools
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinyenc._atomic import replacing
from tinyenc.fitting._data import Data, Surface, checked
from tinyenc.fitting._extras import library

SUFFIXES = (".stl", ".obj", ".ply", ".gltf", ".glb", ".off")
TEXT_SUFFIXES = (".obj", ".off")
"""These hold any number of digits, where the others hold float32."""
N_SAMPLES = 1 << 20
GRID_SIDE = 256
"""The points along the longest side of the grid from which a mesh is made."""
# These lengths are in units of the mesh's longest side.
MARGIN = 0.1
SPREADS = (0.001, 0.001, 0.003, 0.003, 0.01, 0.03)
"""Each scatters one share of the samples around the surface. The other shares fill the box."""
N_SHARES = 8


def read_mesh(path: str) -> Data:
    """Points in the mesh's own units, with their distances, which are negative inside."""
    trimesh, igl = library("trimesh", "meshes"), library("igl", "meshes")
    Path(path).stat()  # trimesh's own error for a missing file does not give the cause.
    source = _tidied(path) if path.lower().endswith(TEXT_SUFFIXES) else path
    mesh = trimesh.load(source, _type_of(path), force="mesh", process=False, skip_materials=True)
    if len(mesh.faces) == 0:
        raise ValueError("expected a mesh with triangles, got none")
    corners = checked("the triangles", mesh.vertices[mesh.faces]).reshape(-1, 3)
    low, high = corners.min(0), corners.max(0)
    centre, size = (low + high) / 2, float((high - low).max()) or 1.0
    # The libraries' tolerances suit a mesh of size 1. Equal corners are joined here too.
    unit = trimesh.Trimesh((corners - centre) / size, np.arange(len(corners)).reshape(-1, 3))
    if not unit.area > 0:
        raise ValueError("expected a mesh with some area, got only points and lines")
    vertices, faces = np.asarray(unit.vertices), np.asarray(unit.faces)
    if not unit.is_winding_consistent:
        # Each part then faces as most of it did, since that is what tells a cavity from a body.
        oriented, parts = igl.bfs_orient(faces)
        votes = np.where((oriented == faces).all(1), unit.area_faces, -unit.area_faces)
        is_turned = np.bincount(parts, votes)[parts] < 0
        faces = np.where(is_turned[:, np.newaxis], oriented[:, ::-1], oriented)

    random, share = np.random.default_rng(0), N_SAMPLES // N_SHARES
    on_surface = trimesh.sample.sample_surface(unit, share * (len(SPREADS) + 1), seed=0)[0]
    held_out, near = on_surface[:share], on_surface[share:]
    near = near + random.normal(size=near.shape) * np.repeat(SPREADS, share)[:, np.newaxis]
    reach = (high - low) / (2 * size) + MARGIN
    anywhere = random.uniform(-reach, reach, (N_SAMPLES - len(near), 3))
    points = np.concatenate([near.clip(-reach, reach), anywhere])

    # The winding number tells inside from outside despite holes, and whichever way the faces point.
    is_inside = np.abs(igl.fast_winding_number(vertices, faces, points)) > 0.5
    if is_inside[:share].mean() < 0.05:
        raise ValueError("expected a mesh that encloses some space, got an open or a flat one")
    distances = np.sqrt(igl.point_mesh_squared_distance(points, vertices, faces)[0])
    values = size * np.where(is_inside, -distances, distances)[:, np.newaxis]
    surface = Surface(corners, centre + size * held_out)
    return Data("mesh", values, centre + size * points, surface=surface)


def _tidied(path: str) -> io.StringIO:
    """The text with single spaces, no comments, and each corner counted from the first vertex.

    trimesh passes over a line that starts with a byte-order mark or a space, which gives the later
    vertices other numbers. It also counts a negative index back from the last vertex of the file.
    """
    content = Path(path).read_bytes()
    text = content.decode(json.detect_encoding(content), errors="replace")
    text = re.sub(r"#[^\r\n]*|\\\r?\n", " ", text)
    tidy, n_vertices = io.StringIO(), 0
    for words in map(str.split, text.splitlines()):
        n_vertices += words[:1] == ["v"]
        if words[:1] == ["f"]:
            words[1:] = [_counted_from_first(corner, n_vertices) for corner in words[1:]]
        tidy.write(" ".join(words) + "\n")
    tidy.seek(0)
    return tidy


def _counted_from_first(corner: str, n_vertices: int) -> str:
    """A corner's vertex, without its texture coordinate and its normal."""
    index = int(corner.partition("/")[0])
    if index == 0 or index < -n_vertices:
        raise ValueError(f"a face has the vertex {index}, after {n_vertices:,} vertices")
    return str(index if index > 0 else n_vertices + 1 + index)


def grid_in(box: list[list[float]]) -> list[NDArray[Any]]:
    """The coordinates along each axis of a grid of cubes that fills the box."""
    low, high = np.array(box)
    step = (high - low).max() / (GRID_SIDE - 1)
    counts = np.round((high - low) / step).astype(int) + 1
    return [start + step * np.arange(count) for start, count in zip(low, counts, strict=True)]


def check_mesh() -> None:
    for module in ("trimesh", "skimage.measure"):
        library(module, "meshes")


def write_mesh(path: str, distances: NDArray[Any], axes: list[NDArray[Any]]) -> None:
    """Writes the surface where the distances on a grid are 0, closed and facing outwards."""
    trimesh, measure = library("trimesh", "meshes"), library("skimage.measure", "meshes")
    step = axes[0][1] - axes[0][0]
    cells = np.pad(distances / step, 1, constant_values=1)
    cells[_is_alone(cells < 0)] *= -1
    if not cells.min() < 0:
        raise ValueError(f"{path}: the field has no inside, so there is no surface; train longer")
    # A corner that is all but on the surface would give triangles that readers collapse.
    cells[np.abs(cells) < 1e-3] = 1e-3
    vertices, faces, *_ = measure.marching_cubes(cells, 0)
    vertices = [axis[0] for axis in axes] + (vertices.astype(float) - 1) * step
    mesh = trimesh.Trimesh(vertices, faces, process=False)
    if (file_type := _type_of(path)) == "gltf":
        (content,) = trimesh.exchange.gltf.export_gltf(mesh, embed_buffers=True).values()
    elif f".{file_type}" in TEXT_SUFFIXES:  # Their digits are counted from the decimal point.
        content = mesh.export(file_type=file_type, digits=max(1, 5 - int(np.log10(step)))).encode()
    else:
        content = mesh.export(file_type=file_type)
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def _is_alone(is_inside: NDArray[Any]) -> NDArray[Any]:
    """The points that lie on another side than all six of their neighbours.

    Each would give a speck smaller than a cell, which the grid could not show rightly anyway.
    """
    is_alone = np.ones_like(is_inside)
    for axis, shift in itertools.product(range(3), (-1, 1)):
        is_alone &= np.roll(is_inside, shift, axis) != is_inside
    return is_alone


def _type_of(path: str) -> str:
    return path.rpartition(".")[2].lower()
