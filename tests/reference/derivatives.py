"""The derivatives that tinyenc computes, by autograd."""

import torch


def evaluate(enc, x, params, dy, v, w=None, max_level=None, u=None):
    """Every result for the upstream gradient `dy` and the direction (`v`, `w`) in (x, params).

    `dx` and `dparams` are the gradients of sum(dy * y); `ddx`, `ddparams` and `ddy` are those of
    sum(v * dx) + sum(w * dparams). `ddy` is also the derivative of y along the direction. A
    direction `u` in dy adds sum(u * y) to that sum.
    """
    x, params, dy = (t.detach().requires_grad_() for t in (x, params.double(), dy.double()))
    y = enc(x, params, max_level)
    dx, dparams = _gradients((dy * y).sum(), (x, params))
    along = (v * dx).sum() + (0 if w is None else (w * dparams).sum())
    along = along + (0 if u is None else (u * y).sum())
    ddx, ddparams, ddy = _gradients(along, (x, params, dy))
    results = {"y": y, "dx": dx, "dparams": dparams, "ddx": ddx, "ddparams": ddparams, "ddy": ddy}
    return {key: value.detach() for key, value in results.items()}


def _gradients(scalar, inputs):
    return torch.autograd.grad(scalar, inputs, create_graph=True, materialize_grads=True)
