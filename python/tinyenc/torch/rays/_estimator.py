"""The occupancy grid, and sampling through it."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tinyenc.torch._internals import hidden_from_old_compilers, is_traced
from tinyenc.torch.rays import _checks, _occupancy, _routes

MAX_LEVELS, MAX_RESOLUTION, MAX_CELLS = 32, 4096, 2**30


class OccGridEstimator(torch.nn.Module):
    """A grid that records where a field is empty, so that rays can skip those cells.

    It has `levels` boxes around one centre, each twice as large as the one before, and a point
    belongs to the smallest box that holds it. It starts empty. Its state is that of nerfacc's
    class, in four buffers: `resolution`, the boxes `aabbs` as [levels, 6], each cell's running
    value in the flat `occs`, and `binaries`, which says at [level, x, y, z] whether a cell is
    occupied.

    Args:
        roi_aabb: The smallest box, as its least x, y and z and then its greatest.
        resolution: The number of cells along each axis of a box, as one number or three.
        levels: The number of boxes.

    Raises:
        ValueError: The box is empty or not finite, or there are more than 2^30 cells in all.

    Examples:
        >>> grid = rays.OccGridEstimator([-1, -1, -1, 1, 1, 1], resolution=16)
        >>> grid.update_every_n_steps(0, lambda x: (x.norm(dim=1) < 0.5).float())
    """

    __module__ = "tinyenc.torch.rays"

    resolution: Tensor
    aabbs: Tensor
    occs: Tensor
    binaries: Tensor

    def __init__(
        self,
        roi_aabb: Sequence[float] | Tensor,
        resolution: int | Sequence[int] | Tensor = 128,
        levels: int = 1,
    ) -> None:
        super().__init__()
        listed = torch.as_tensor(resolution, device="cpu").flatten().tolist()
        if len(listed) not in (1, 3):
            raise ValueError(f"resolution: expected one number or three, got {listed}")
        sizes = [_checks.count("resolution", n, 1, MAX_RESOLUTION) for n in (listed * 3)[:3]]
        self.levels = _checks.count("levels", levels, 1, MAX_LEVELS)
        self.cells_per_lvl = math.prod(sizes)
        if (n_cells := self.levels * self.cells_per_lvl) > MAX_CELLS:
            raise ValueError(f"resolution: expected at most {MAX_CELLS:,} cells, got {n_cells:,}")
        is_tensor = isinstance(roi_aabb, Tensor)
        roi = torch.as_tensor(roi_aabb, dtype=None if is_tensor else torch.float32).detach()
        (roi,) = _checks.in_one_type(roi)
        boxes = _occupancy.nested_boxes(_checks.reals("roi_aabb", roi, [6]), self.levels)
        self.register_buffer("resolution", boxes.new_tensor(sizes, dtype=torch.int32))
        self.register_buffer("aabbs", boxes)
        self.register_buffer("occs", boxes.new_zeros(n_cells, dtype=torch.float32))
        self.register_buffer("binaries", boxes.new_zeros(self.levels, *sizes, dtype=torch.bool))

    @property
    def device(self) -> torch.device:
        """The device of the buffers, where rays belong too."""
        return self.binaries.device

    @hidden_from_old_compilers
    @torch.no_grad()
    def sampling(
        self,
        rays_o: Tensor,
        rays_d: Tensor,
        sigma_fn: Callable[..., Tensor] | None = None,
        alpha_fn: Callable[..., Tensor] | None = None,
        near_plane: float = 0.0,
        far_plane: float = 1e10,
        t_min: Tensor | None = None,
        t_max: Tensor | None = None,
        render_step_size: float = 1e-3,
        early_stop_eps: float = 1e-4,
        alpha_thre: float = 0.0,
        stratified: bool = False,
        cone_angle: float = 0.0,
        *,
        capacity: int | None = None,
        candidate_capacity: int | None = None,
    ) -> tuple[Tensor, ...]:
        """Cuts rays into intervals, and gives those whose middle is in an occupied cell.

        The intervals follow each other from the near plane on, and one that starts at t has the
        length max(`render_step_size`, t * `cone_angle`). No result has a gradient.

        Args:
            rays_o: The origins, as [rays, 3].
            rays_d: The directions, as [rays, 3]. t counts in their length, which is usually 1.
            sigma_fn: If it is given, samples that cannot be seen are dropped. It takes the
                `t_starts`, `t_ends` and `ray_indices` of the candidates, and gives their densities.
            alpha_fn: The same, but it gives alphas. Pass at most one of the two.
            near_plane: The t at which every ray starts.
            far_plane: The middle of a sample lies before this t. It may be infinite.
            t_min: A near plane for each ray, as [rays]. The later of the two planes counts.
            t_max: A far plane for each ray, as [rays]. The earlier of the two planes counts.
            render_step_size: The least length of an interval.
            early_stop_eps: A candidate is dropped if its transmittance is below this.
            alpha_thre: It is also dropped if its alpha is below both this and the mean of `occs`.
            stratified: Whether each ray's near plane moves forward by a random part of one step.
            cone_angle: How fast intervals grow with t.
            capacity: The length of the results. With it nothing waits for a GPU, so a CUDA graph
                can capture the call. Rays are taken whole and in order, until one does not fit.
                The unused end has intervals of length 0, with the ray index -1.
            candidate_capacity: With a `capacity`, the length of what `sigma_fn` or `alpha_fn` gets.
                A ray must fit there too. By default it is four times `capacity`.

        Returns:
            `ray_indices`, `t_starts` and `t_ends`, each as [samples]. With a `capacity` there is a
            fourth tensor, `kept`, with a boolean for each ray. A ray that is not kept has no
            samples whatever it would have met, so leave it out of the loss.

        Raises:
            TypeError: An argument has the wrong type.
            ValueError: A shape, a device or a number is wrong. Or a ray is not finite, has no
                direction, or needs over 2^22 steps. With a `capacity`, such a ray is not kept.

        Examples:
            >>> origins, directions = torch.tensor([[0.0, 0, -3]] * 2), torch.eye(3)[1:]
            >>> ray_indices, t_starts, t_ends = grid.sampling(
            ...     origins, directions, render_step_size=0.5
            ... )
            >>> ray_indices.tolist(), t_starts.tolist()
            ([1, 1], [2.5, 3.0])
            >>> *_, kept = grid.sampling(origins, directions, render_step_size=0.5, capacity=1)
            >>> kept.tolist()
            [True, False]
        """
        n_rays = _checks.reals("rays_o", rays_o, ["rays", 3], self.binaries).shape[0]
        _checks.count("the number of rays", n_rays)
        _checks.reals("rays_d", rays_d, rays_o.shape, rays_o)
        origins, directions = _checks.in_one_type(rays_o.detach(), rays_d.detach())
        planes = _plane("t_min", t_min, origins), _plane("t_max", t_max, origins)
        steps = _steps(near_plane, far_plane, render_step_size, cone_angle)
        early_stop_eps = _checks.number("early_stop_eps", early_stop_eps)
        alpha_thre = _checks.number("alpha_thre", alpha_thre)
        if sigma_fn is not None and alpha_fn is not None:
            raise ValueError("expected at most one of sigma_fn and alpha_fn")
        field = alpha_fn if sigma_fn is None else sigma_fn
        if early_stop_eps <= 0 and alpha_thre <= 0:
            field = None
        capacity, candidate_capacity = _capacities(capacity, candidate_capacity)

        jitter = torch.rand_like(origins[:, 0]) if stratified else None
        boxes, binaries = self._checked_grid()
        room = capacity if field is None else candidate_capacity
        ray_indices, t_starts, t_ends, kept = _routes.march(
            origins, directions, *planes, jitter, boxes.to(origins.dtype), binaries, steps, room
        )
        # Fields that were written for nerfacc do not expect to be called without samples.
        if field is not None and (is_traced() or t_starts.shape[0] > 0):
            name = "alpha_fn's result" if sigma_fn is None else "sigma_fn's result"
            found = _checks.reals(
                name, field(t_starts, t_ends, ray_indices), t_starts.shape, rays_o
            )
            least_alpha = None
            if alpha_thre > 0:
                least_alpha = self.occs.to(origins.dtype).mean().clamp(max=alpha_thre)
            ray_indices, t_starts, t_ends, kept = _routes.select_visible(
                found.detach().to(origins.dtype),
                t_starts,
                t_ends,
                _routes.find_splits(ray_indices, n_rays),
                kept,
                least_alpha,
                sigma_fn is not None,
                early_stop_eps,
                capacity,
            )
        samples = ray_indices, t_starts, t_ends
        return samples if capacity is None else (*samples, kept)

    def update_every_n_steps(
        self,
        step: int,
        occ_eval_fn: Callable[[Tensor], Tensor],
        occ_thre: float = 1e-2,
        ema_decay: float = 0.95,
        warmup_steps: int = 256,
        n: int = 16,
    ) -> None:
        """Updates the grid from the field, if `step` is a multiple of `n`.

        It evaluates a random point in each of some cells, and sets their `occs` to the larger of
        that value and `occs` * `ema_decay`. A cell whose `occs` is negative stays empty. The
        buffers change in place, so a captured `sampling` sees them, and nothing waits for a GPU.

        Args:
            step: The number of the training step.
            occ_eval_fn: It takes points as [points, 3], and gives a number for each, as [points] or
                [points, 1]. That is usually the density times the step size.
            occ_thre: A cell is occupied if its `occs` exceeds either this or the mean of `occs`.
            ema_decay: How much of a cell's old value is kept.
            warmup_steps: Before this step, all cells are evaluated. From then on it is a quarter of
                each level's cells, and up to as many occupied ones.
            n: The number of steps from one update to the next.

        Raises:
            RuntimeError: The module is in evaluation mode.
            ValueError: A number is out of range, or `occ_eval_fn` gives the wrong shape.

        Examples:
            >>> grid.update_every_n_steps(16, lambda x: (x[:, 0] > 0.5).float())
            >>> bool(grid.binaries[0, -1].all())
            True
        """
        if not self.training:
            raise RuntimeError("the grid is updated only in training mode; call its train() first")
        if _checks.count("step", step, 0, sys.maxsize) % _checks.count("n", n, 1) == 0:
            self._update(step, occ_eval_fn, occ_thre, ema_decay, warmup_steps)

    # This has nerfacc's name and arguments, since its users are told to call it.
    @torch.no_grad()
    def _update(
        self,
        step: int,
        occ_eval_fn: Callable[[Tensor], Tensor],
        occ_thre: float = 1e-2,
        ema_decay: float = 0.95,
        warmup_steps: int = 256,
    ) -> None:
        occ_thre = _checks.number("occ_thre", occ_thre, 0)
        ema_decay = _checks.number("ema_decay", ema_decay, 0, 1)
        boxes, binaries = self._checked_grid()
        for occs, cells, box in zip(self.occs.view(len(boxes), -1), binaries, boxes, strict=True):
            _occupancy.update_level(occs, cells, box, occ_eval_fn, ema_decay, step < warmup_steps)
        threshold = _occupancy.mean_of_visible(self.occs).clamp(max=occ_thre)
        binaries.copy_((self.occs > threshold).view(binaries.shape))

    @torch.no_grad()
    def mark_invisible_cells(
        self,
        K: Tensor,
        c2w: Tensor,
        width: int,
        height: int,
        near_plane: float = 0.0,
        chunk: int = 32**3,
    ) -> None:
        """Rules out the cells that no camera sees, by setting their `occs` to -1 and the rest to 0.

        Call it once, before training. A camera looks along its z axis, as in OpenCV.

        Args:
            K: The intrinsic matrices, as [cameras, 3, 3] or [1, 3, 3].
            c2w: The matrices from camera to world, as [cameras, 3, 4] or [cameras, 4, 4].
            width: The width of a picture, in pixels.
            height: Its height.
            near_plane: A cell that a camera sees nearer than this is ruled out too.
            chunk: The number of cells that are tested at once.

        Examples:
            >>> K = torch.tensor([[[50.0, 0, 50], [0, 50, 50], [0, 0, 1]]])
            >>> grid.mark_invisible_cells(K, torch.eye(4)[None], 100, 100)
            >>> grid.occs.view(16, 16, 16)[8, 8, [0, 15]].tolist()
            [-1.0, 0.0]
        """
        boxes, binaries = self._checked_grid()
        K = _checks.reals("K", K, ["cameras", 3, 3], boxes).to(boxes.dtype)
        c2w = _checks.reals("c2w", c2w, ["cameras", "3 or 4", 4], boxes).to(boxes.dtype)
        if c2w.shape[1] not in (3, 4):
            _checks.reals("c2w", c2w, ["cameras", 4, 4])
        if len(K) != 1:
            _checks.reals("K", K, [len(c2w), 3, 3])
        frame = _checks.number("width", width, 1), _checks.number("height", height, 1)
        near_plane = _checks.number("near_plane", near_plane)
        rotations = c2w[:, :3, :3].mT
        projections = K @ torch.cat([rotations, -rotations @ c2w[:, :3, 3:]], 2)
        centre = boxes.new_full([3], 0.5)
        all_cells = torch.arange(binaries[0].numel(), device=self.device)
        for occs, box in zip(self.occs.view(len(boxes), -1), boxes, strict=True):
            for cells in torch.split(all_cells, _checks.count("chunk", chunk, 1)):
                points = _occupancy.points_in(cells, centre, box, binaries.shape[1:])
                is_seen = _occupancy.seen_by_cameras(points, projections, *frame, near_plane)
                occs[cells] = is_seen.to(occs.dtype) - 1
        binaries &= (self.occs >= 0).view(binaries.shape)

    def _checked_grid(self) -> tuple[Tensor, Tensor]:
        """Users assign the buffers, and the kernel trusts their shapes."""
        binaries = self.binaries
        if (
            binaries.dtype != torch.bool
            or binaries.dim() != 4
            or not 0 < binaries.numel() <= MAX_CELLS
        ):
            raise ValueError(
                f"binaries: expected 1 to {MAX_CELLS:,} booleans as [levels, x, y, z], got "
                f"{binaries.dtype} of the shape {list(binaries.shape)}"
            )
        _checks.reals("aabbs", self.aabbs, [binaries.shape[0], 6], binaries)
        _checks.reals("occs", self.occs, [binaries.numel()], binaries)
        return _checks.in_one_type(self.aabbs.detach())[0], binaries


def _plane(name: str, plane: Any, origins: Tensor) -> Tensor | None:
    if plane is None:
        return None
    return _checks.reals(name, plane, origins.shape[:1], origins).detach().to(origins.dtype)


def _steps(near_plane: Any, far_plane: Any, step: Any, cone_angle: Any) -> list[float]:
    if not 0 < _checks.number("render_step_size", step) < math.inf:
        raise ValueError(f"render_step_size: expected a finite number above 0, got {step}")
    planes = _checks.number("near_plane", near_plane), _checks.number("far_plane", far_plane)
    return [*planes, float(step), _checks.number("cone_angle", cone_angle, 0, 1)]


def _capacities(capacity: Any, for_candidates: Any) -> tuple[int | None, int | None]:
    if capacity is None:
        if for_candidates is not None:
            raise ValueError("candidate_capacity: expected a capacity too")
        return None, None
    capacity = _checks.count("capacity", capacity, 1)
    if for_candidates is None:
        return capacity, min(4 * capacity, _checks.MAX_COUNT)
    return capacity, _checks.count("candidate_capacity", for_candidates, 1)
