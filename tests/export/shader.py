"""Runs an exported encoding or model on a Vulkan device."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

import tinyenc.export

HERE = Path(__file__).parent


def buffer(device, values):
    import slangpy

    usage = slangpy.BufferUsage.shader_resource | slangpy.BufferUsage.unordered_access
    # One value more, since a buffer cannot be empty.
    return device.create_buffer(data=np.append(values, 0).astype(np.float32), usage=usage)


def read(buffer, shape):
    return buffer.to_numpy().view(np.float32)[:-1].reshape(shape)


def session(device, folder, **options):
    options = {"include_paths": [folder, HERE], "warnings_as_errors": ["all"], **options}
    return device.create_slang_session(compiler_options=options)


def kernel(session, module, entry_point):
    module = session.load_module(module)
    program = session.link_program([module], [module.entry_point(entry_point)])
    return session.device.create_compute_kernel(program)


class Shader:
    def __init__(self, device, folder, encoding, params, entry_point="trainable", **options):
        *_, raw, _ = tinyenc.export.slang(folder, encoding, params)
        if isinstance(encoding, tinyenc.Model):
            options["defines"] = {"WHOLE_MODEL": "1", **options.get("defines", {})}
        self.device, self.encoding = device, encoding
        self.table = buffer(device, np.fromfile(raw, "<f4"))
        self.kernel = kernel(session(device, folder, **options), "calls", entry_point)

    def __call__(self, x, dy, u, w):
        """`y`, the gradients of sum(dy * y), and the derivative of y along (u, w)."""
        shapes = {"y": dy.shape, "tangent": dy.shape, "dx": x.shape, "dparams": w.shape}
        outputs = {key: buffer(self.device, np.zeros(shape)) for key, shape in shapes.items()}
        self.kernel.dispatch(
            [len(x), 1, 1],
            vars={
                **{key: buffer(self.device, a) for key, a in {"x": x, "dy": dy, "u": u}.items()},
                **outputs,
                "n_points": len(x),
                "table": {"buffer": self.table},
                "direction": {"buffer": buffer(self.device, w)},
                "dparams": {"buffer": outputs["dparams"]},
            },
        )
        return SimpleNamespace(**{key: read(outputs[key], shapes[key]) for key in shapes})
