"""Both operators, edge by edge in float64 NumPy. It shares no code with the library."""

import math

import numpy as np


def to_cube(v, mapping):
    r = np.linalg.norm(v)
    if mapping == "identity":
        return v
    if mapping == "ball_to_cube_radial":
        return v * r / np.abs(v).max() if np.abs(v).max() >= 1e-8 else 0 * v
    if r * r < 1e-12:
        return 0 * v
    rho = math.hypot(v[0], v[1])
    if 5 * v[2] ** 2 / 4 > rho**2:
        stretch, z = math.sqrt(3 * r / (r + abs(v[2]))), math.copysign(r, v[2])
    else:
        stretch, z = r / rho, 1.5 * v[2]
    alpha, beta = stretch * v[:2]
    h = math.hypot(alpha, beta)
    if h * h < 1e-12:
        return np.array([0, 0, z])
    if abs(beta) <= abs(alpha):
        x = math.copysign(h, alpha)
        return np.array([x, x * 4 / math.pi * math.atan(beta / alpha), z])
    y = math.copysign(h, beta)
    return np.array([y * 4 / math.pi * math.atan(alpha / beta), y, z])


def axis_weights(u, size, offset, interpolation, align_corners):
    t = (u + 1) * (size - 1) / 2 if align_corners else u * size / 2 + (size - 1) / 2 + offset
    inside, cells = min(max(t, 0), size - 1), np.arange(size)
    if interpolation == "nearest_neighbor":
        return 1.0 * (cells == math.floor(inside + 0.5))
    return np.maximum(0, 1 - np.abs((inside if interpolation == "linear" else t) - cells))


def evaluate(transposed, call, dy):
    """The output and both gradients, for the keyword arguments `call`."""
    arrays = {k: v.detach().cpu().double().numpy() for k, v in call.items() if hasattr(v, "shape")}
    filters, features = arrays["filters"], arrays["inp_features"]
    p, q = arrays["inp_positions"], arrays["out_positions"]
    inputs = arrays["neighbors_index"].astype(int)
    outputs = np.repeat(np.arange(len(q)), np.diff(arrays["neighbors_row_splits"].astype(int)))
    a = arrays.get("neighbors_importance", np.ones(len(inputs)))
    b = arrays.get("inp_importance", np.ones(len(p)))
    c = arrays.get("out_importance", np.ones(len(q)))
    owners = inputs if transposed else outputs
    extents = np.broadcast_to(arrays["extents"], (len(p if transposed else q), 3))
    offset, dy = arrays.get("offset", np.zeros(3)), dy.cpu().double().numpy()

    y, dfilters, dfeatures = np.zeros_like(dy), np.zeros_like(filters), np.zeros_like(features)
    for e, (i, j, owner) in enumerate(zip(outputs, inputs, owners, strict=True)):
        d = q[i] - p[j] if transposed else p[j] - q[i]
        u = to_cube(2 * d / extents[owner], call["coordinate_mapping"])
        wx, wy, wz = (
            axis_weights(*axis, call["interpolation"], call["align_corners"])
            for axis in zip(u, filters.shape[2::-1], offset, strict=True)
        )
        normalizer = (a[owners == owner].sum() or 1) if call["normalize"] else 1
        weights = np.einsum("z,y,x->zyx", wz, wy, wx) * a[e] * b[j] * c[i] / normalizer
        matrix = np.tensordot(weights, filters, 3)
        y[i] += features[j] @ matrix
        dfeatures[j] += matrix @ dy[i]
        dfilters += np.multiply.outer(weights, np.outer(features[j], dy[i]))
    return y, dfilters, dfeatures
