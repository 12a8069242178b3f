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


def domain(base, outside="Extend", low=-0.25, high=1.5):
    return {"otype": "Domain", "min": low, "max": high, "outside": outside, "base": base}


def planes(**keys):
    sizes = {"n_levels": 2, "base_resolution": 3, "n_features_per_level": 4}
    return {"otype": "Planes", **sizes, **keys}


def composite(*parts, reduction="Concatenation"):
    """A part is (n_inputs, config), or (n_inputs, config, first_input)."""
    nested = [
        {**config, "n_dims_to_encode": count, **({"dims_to_encode_begin": at[0]} if at else {})}
        for count, config, *at in parts
    ]
    return {"otype": "Composite", "reduction": reduction, "nested": nested}


_SMOOTH = grid(interpolation="Smoothstep")
_FACTOR = _SMOOTH | {"initial_range": [0.1, 0.5]}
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
    "product": (3, composite((2, _FACTOR, 0), (2, _FACTOR, 1), reduction="Product")),
    "domain": (3, domain(grid(base_resolution=[4, 3, 5]), "Contract", [0.1, 0.2, 0.3], 0.9)),
    "planes": (3, planes(base_resolution=[3, 4, 2], time=True)),
    "fourier-features": (4, {"otype": "FourierFeatures", "n_frequencies": 5, "sigma": 2}),
}

_FOURIER = SAMPLES["fourier-features"][1]
_PICKING = [
    _FREQUENCY | {"dims_to_encode": [3, 0]},
    _FOURIER | {"dims_to_encode": [2, 1, 3]},
    _HARMONICS | {"n_dims_to_encode": 3, "dims_to_encode_begin": 1},
    lod(_SMOOTH, "Hard") | {"dims_to_encode": [2, 0, 1]},
]

# The ways in which boxes and lists of inputs nest. Fewer tests loop over these.
NESTED = {
    "lod-in-domain": (3, domain(lod(_SMOOTH, "Hard"), "Clamp", [-0.3, 0.1, 0], [1.2, 1.4, 2])),
    "domain-in-lod": (4, lod(domain(permuto(), "Contract", 0.2, 0.8), "Soft")),
    "domains-in-a-domain": (
        3,
        domain(domain(domain(_SMOOTH, "ContractCube", 0.4, 0.6), "Contract", 0.3, [0.5, 0.6, 1])),
    ),
    "composite-in-domain": (
        4,
        domain({"otype": "Composite", "nested": _PICKING}, "Contract", 0, 1),
    ),
    "domains-in-composite": (
        5,
        composite(
            (2, domain(_FREQUENCY, "ContractCube", 0.3, 0.7)), (3, domain(_FOURIER, "Clamp"))
        ),
    ),
    "planes-in-domain": (3, domain(planes(n_features_per_level=16), "ContractCube", 0.2, 0.7)),
    "planes-in-composite": (6, composite((3, _IDENTITY), (3, planes(reduction="Sum")))),
}

# A new encoding joins with its defaults, until it has a sample above.
_SAMPLED = {config["otype"] for _, config in SAMPLES.values()}
SAMPLES |= {
    entry["otype"]: (3, {"otype": entry["otype"]})
    for entry in registry()
    if entry["otype"] not in _SAMPLED
}
