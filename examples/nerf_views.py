"""Pictures with their cameras, for nerf.py: from a folder, or of a small scene made here."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize

N_TEST_VIEWS = 8


class Views:
    """RGBA pictures of one size, as bytes. The scene is moved into the unit cube.

    `poses` go from camera to world, and `layout` has the other keys of a transforms.json. The
    cube is that of instant-ngp, so that its snapshots fit these cameras too.
    """

    def __init__(self, pictures: Tensor, poses: Tensor, layout: dict) -> None:
        self.pictures, self.box_scale = pictures, layout.get("aabb_scale", 1)
        poses, offset = poses[:, :3].to(pictures.device), torch.tensor(layout.get("offset", 0.5))
        origins = poses[:, :, 3] * layout.get("scale", 0.33) + offset.to(poses)
        self.origins = ((origins - 0.5) / self.box_scale + 0.5).roll(-1, 1)
        self.rotations = normalize(poses[:, :, :3], dim=1).roll(-1, 1)

        # Pictures without transparency may still have been made in front of one plain colour.
        self.is_opaque, corners = bool(pictures[..., 3].min() == 255), pictures[:, 0, 0, :3]
        self.backdrop = corners[0] / 255 * (self.is_opaque and bool((corners == corners[0]).all()))

        height, width = pictures.shape[1:3]
        focal = layout.get("fl_x") or width / 2 / math.tan(layout["camera_angle_x"] / 2)
        y, x = torch.cartesian_prod(torch.arange(height), torch.arange(width)).T + 0.5
        right = (x - layout.get("cx", width / 2)) / focal
        up = (layout.get("cy", height / 2) - y) / layout.get("fl_y", focal)
        self.directions = normalize(torch.stack([right, up, -torch.ones_like(x)], 1)).to(poses)

    def draw(self, n_rays: int) -> tuple[Tensor, Tensor, Tensor]:
        """The origins, directions and RGBA values of random pixels."""
        view = torch.randint(len(self.pictures), [n_rays], device=self.pictures.device)
        pixel = torch.randint_like(view, len(self.directions))
        directions = (self.rotations[view] * self.directions[pixel, None]).sum(2)
        return self.origins[view], directions, self.pictures.flatten(1, 2)[view, pixel] / 255

    def rays(self, view: int) -> tuple[Tensor, Tensor]:
        """The origins and directions of all the pixels of one view."""
        directions = self.directions @ self.rotations[view].T
        return self.origins[view].expand_as(directions), directions


def read(folder: Path, device: torch.device) -> tuple[Views, Views]:
    """The training views and some test views. With no file of those, a few are held out."""
    layout = json.loads((folder / "transforms_train.json").read_bytes())
    if (path := folder / "transforms_test.json").exists():
        test_layout = json.loads(path.read_bytes())
    else:
        test_layout = layout | {"frames": layout["frames"][::8]}
        del layout["frames"][::8]
    frames = test_layout["frames"]
    test_layout["frames"] = frames[:: math.ceil(len(frames) / N_TEST_VIEWS)]

    def picture_of(frame: dict) -> np.ndarray:
        path = folder / frame["file_path"]
        return np.asarray(Image.open(path if path.is_file() else f"{path}.png").convert("RGBA"))

    def views_of(layout: dict) -> Views:
        with ThreadPoolExecutor() as pool:
            pictures = torch.from_numpy(np.stack(list(pool.map(picture_of, layout["frames"]))))
        poses = torch.tensor([frame["transform_matrix"] for frame in layout["frames"]]).float()
        return Views(pictures.to(device), poses, layout)

    return views_of(layout), views_of(layout | test_layout)


def orbit(n_views: int, size: int, device: torch.device, box_scale: int = 1) -> Views:
    """Blank views from a spiral above the scene."""
    i = torch.arange(n_views) + 0.5
    around, above = 2.4 * i, torch.asin(0.9 * i / n_views)
    back = torch.stack([around.cos() * above.cos(), around.sin() * above.cos(), above.sin()], 1)
    right = torch.stack([-around.sin(), around.cos(), 0 * around], 1)
    poses = torch.stack([right, torch.linalg.cross(back, right), back, 4 * back], 2)
    pictures = torch.zeros(n_views, size, size, 4, dtype=torch.uint8, device=device)
    return Views(pictures, poses, {"camera_angle_x": 0.7, "aabb_scale": box_scale})


def make(device: torch.device, size: int = 100) -> tuple[Views, Views]:
    """Training and test views of three striped, glossy balls."""
    centres = torch.tensor([[0.5, 0.5, 0.36], [0.36, 0.45, 0.62], [0.64, 0.55, 0.62]]).to(device)
    radii, tints = centres.new_tensor([0.17, 0.13, 0.1]), 0.2 + 0.8 * torch.eye(3).to(device)
    light = normalize(centres.new_tensor([1, 2, 1]), dim=0)
    both = orbit(60, size, device), orbit(N_TEST_VIEWS, size, device)
    for views in both:
        for view, picture in enumerate(views.pictures):
            origins, directions = views.rays(view)
            offsets = centres - origins[:, None]
            closest = (offsets * directions[:, None]).sum(2)
            half_chords = (radii**2 - offsets.square().sum(2) + closest**2).sqrt()
            t, ball = (closest - half_chords).nan_to_num(math.inf).min(1, keepdim=True)
            normals = normalize(origins + t * directions - centres[ball[:, 0]])
            shade = (0.6 + 0.4 * normals @ light) * (0.8 + 0.2 * torch.sin(12 * normals[:, 1]))
            gloss = (normals * normalize(light - directions)).sum(1).clamp(min=0) ** 30
            colours = (tints[ball[:, 0]] * shade[:, None] + 0.4 * gloss[:, None]).clamp(max=1)
            rgba = torch.cat([colours, torch.ones_like(t)], 1).where(t < 10, 0)
            picture.copy_((255 * rgba).round().view_as(picture))
    return both
