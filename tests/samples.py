"""Small configs of every kind of encoding, for tests that loop over the family."""

from tinyenc.config._registry import registry


def grid(**keys):
    """In 3-D, two dense levels and two hashed ones."""
    sizes = {"n_levels": 4, "log2_hashmap_size": 9, "base_resolution": 4, "per_level_scale": 1.7}
    return {"otype": "Grid", **sizes, **keys}


def permuto(**keys):
    sizes = {"n_levels": 4, "log2_hashmap_size": 8, "base_scale": 2.0, "per_level_scale": 1.7}
    return {"otype": "Permuto", **sizes, **keys}


def lod(base, lod_type):
    return {"otype": "MultiLevelEncodingLoD", "lod_type": lod_type, "base": base}


def composite(*parts, reduction="Concatenation"):
    """A part is (n_inputs, config), or (n_inputs, config, first_input)."""
    nested = [
        {**config, "n_dims_to_encode": count, **({"dims_to_encode_begin": at[0]} if at else {})}
        for count, config, *at in parts
    ]
    return {"otype": "Composite", "reduction": reduction, "nested": nested}


_SMOOTH = grid(interpolation="Smoothstep")
_FREQUENCY = {"otype": "Frequency", "n_frequencies": 4}
_HARMONICS = {"otype": "SphericalHarmonics", "degree": 3}
_IDENTITY = {"otype": "Identity", "scale": 2.5, "offset": -0.75}

# name: (n_input_dims, config)
SAMPLES = {
    "grid": (3, grid()),
    "grid-smoothstep": (2, _SMOOTH),
    "permuto": (5, permuto(max_input_grad_dims=3)),
    "lod-hard": (4, lod(grid(), "Hard")),
    "lod-soft": (4, lod(permuto(n_features_per_level=4), "Soft")),
    "identity": (3, _IDENTITY),
    "empty": (2, {"otype": "Empty"}),
    "frequency": (3, _FREQUENCY),
    "triangle-wave": (2, {"otype": "TriangleWave", "n_frequencies": 5}),
    "one-blob": (2, {"otype": "OneBlob", "n_bins": 8}),
    "spherical-harmonics": (3, {"otype": "SphericalHarmonics", "degree": 5}),
    "nrc": (10, {"otype": "NRC", "n_frequencies": 3}),
    "concatenation": (6, composite((3, _HARMONICS), (3, grid()))),
    "overlap": (4, composite((3, grid(), 0), (2, _SMOOTH, 1), (3, _IDENTITY, 1))),
    "sum": (4, composite((3, grid()), (1, _FREQUENCY), reduction="Sum")),
    "product": (3, composite((2, _SMOOTH, 0), (2, _SMOOTH, 1), reduction="Product")),
}

# A new encoding joins with its defaults, until it has a sample above.
_SAMPLED = {config["otype"] for _, config in SAMPLES.values()}
SAMPLES |= {
    entry["otype"]: (3, {"otype": entry["otype"]})
    for entry in registry()
    if entry["otype"] not in _SAMPLED
}
