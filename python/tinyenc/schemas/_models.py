"""Generated from the factory by tools/generate.py."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal, TypeAlias

from pydantic import Field, Tag

from tinyenc.schemas._base import (
    DUMPED_AS_IT_IS,
    LEFT_TO_FACTORY,
    NAMES_ITS_OTYPE,
    Boolean,
    InnerModel,
    Integer,
    Model,
    Real,
    tagged_by_otype,
)

# fmt: off
# ruff: noqa: E501, RUF022
__all__ = [
    "Adam",
    "Average",
    "Batched",
    "Composite",
    "CompositeOptimizer",
    "ContinuousConv",
    "ContinuousConvTranspose",
    "Convolution",
    "CrossEntropy",
    "CutlassMLP",
    "Domain",
    "EMA",
    "Empty",
    "Encoding",
    "ExponentialDecay",
    "FourierFeatures",
    "Frequency",
    "FullyFusedMLP",
    "Grid",
    "Huber",
    "Identity",
    "L1",
    "L2",
    "LeakyReLU",
    "LogL1",
    "Lookahead",
    "Loss",
    "Mape",
    "MultiLevelEncodingLoD",
    "NRC",
    "Network",
    "Novograd",
    "OneBlob",
    "Optimizer",
    "Permuto",
    "Planes",
    "RelativeL1",
    "RelativeL2",
    "RelativeL2Luminance",
    "SGD",
    "Sine",
    "Smape",
    "Softplus",
    "Sphere",
    "SphericalHarmonics",
    "TriangleWave",
    "Variance",
]


class LeakyReLU(InnerModel):
    """An activation with a constant of your choice.

    Its fields are the keys of this object's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.LeakyReLU(slope=0.01)
    """

    otype: Literal["LeakyReLU"] = "LeakyReLU"
    slope: Real = Field(
        default=0.01, ge=0, description="The activation's constant."
    )


class Sine(InnerModel):
    """An activation with a constant of your choice.

    Its fields are the keys of this object's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Sine(frequency=1.0)
    """

    otype: Literal["Sine"] = "Sine"
    frequency: Real = Field(
        default=1.0, gt=0, description="The activation's constant."
    )


class Softplus(InnerModel):
    """An activation with a constant of your choice.

    Its fields are the keys of this object's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Softplus(beta=10.0)
    """

    otype: Literal["Softplus"] = "Softplus"
    beta: Real = Field(
        default=10.0, gt=0, description="The activation's constant."
    )


class Sphere(InnerModel):
    """The start of a network whose output 0 is a signed distance.

    Its fields are the keys of this object's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Sphere(radius=0.5)
    """

    otype: Literal["Sphere"] = "Sphere"
    radius: Real = Field(
        default=0.5, gt=0, description="The radius, in the units of the encoding's Identity parts."
    )
    inside_out: Boolean = Field(
        default=False, description="Makes the distance positive inside the sphere, as for a room."
    )


class _Encoding(Model):
    _family: ClassVar[str] = "encoding"
    n_dims_to_encode: Annotated[Integer | None, LEFT_TO_FACTORY, DUMPED_AS_IT_IS] = Field(
        default=None, description="How many inputs this part of a Composite takes. One part may leave it out and take the rest."
    )
    dims_to_encode_begin: Annotated[Integer | None, LEFT_TO_FACTORY, DUMPED_AS_IT_IS] = Field(
        default=None, description="The first input of this part of a Composite. By default it follows the part before."
    )
    dims_to_encode: Annotated[tuple[Integer, ...] | None, LEFT_TO_FACTORY, DUMPED_AS_IT_IS] = Field(
        default=None, description="The inputs of this part of a Composite, in any order, in place of the other two keys. Not in tiny-cuda-nn."
    )


class Grid(_Encoding):
    """A trainable multiresolution grid, hashed, dense or tiled, on 1 to 7 inputs.

    Its fields are the keys of this encoding's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Grid(n_levels=16)
    """

    otype: Literal["Grid", "HashGrid", "DenseGrid", "TiledGrid"] = "Grid"
    type: Literal["Hash", "Dense", "Tiled", "Tile"] = Field(
        default="Hash", description="How a level is stored. `DenseGrid` and `TiledGrid` set the default."
    )
    n_levels: Integer = Field(
        default=16, ge=1, le=128, description="The number of levels, L."
    )
    n_features_per_level: Integer = Field(
        default=2, ge=1, le=64, description="The values in a row of a level's table, F."
    )
    n_features: Integer | None = Field(
        default=None, ge=1, le=8192, description="The total width L * F, in place of `n_levels`."
    )
    n_grid_features: Integer | None = Field(
        default=None, ge=1, le=8192, description="Another name for `n_features`."
    )
    log2_hashmap_size: Integer = Field(
        default=19, ge=0, le=31, description="A hashed level has 2 to this power rows."
    )
    base_resolution: Annotated[Integer, Field(ge=1, le=4294967295)] | tuple[Annotated[Integer, Field(ge=1, le=4294967295)], ...] = Field(
        default=16, description="The vertices along an axis of the first level."
    )
    per_level_scale: Annotated[Real, Field(gt=0)] | tuple[Annotated[Real, Field(gt=0)], ...] = Field(
        default=2.0, description="The growth of the resolution from one level to the next. A `Dense` grid grows to 256 by default."
    )
    finest_resolution: Annotated[Integer, Field(ge=1, le=4294967295)] | tuple[Annotated[Integer, Field(ge=1, le=4294967295)], ...] | None = Field(
        default=None, description="The resolution of the last level, in place of `per_level_scale`. Not in tiny-cuda-nn."
    )
    interpolation: Literal["Nearest", "Linear", "Smoothstep"] = Field(
        default="Linear", description="How the corners of a cell are blended."
    )
    hash: Literal["CoherentPrime", "Prime", "ReversedPrime", "Rng", "BaseConvert"] = Field(
        default="CoherentPrime", description="The hash function of the hashed levels."
    )
    level_scales: tuple[Real, ...] | None = Field(
        default=None, description="The scale of each level, in place of the derived ones. Not in tiny-cuda-nn."
    )
    legacy_indexing: Boolean = Field(
        default=False, description="Index as tiny-cuda-nn did before version 2.0."
    )
    align_corners: Boolean = Field(
        default=False, description="Put the first and last vertices at 0 and 1, and clamp the inputs to that range, as `grid_sample` does. Not in tiny-cuda-nn."
    )
    stochastic_interpolation: Boolean = Field(
        default=False, description="A speed hint for tiny-cuda-nn. The exact result is always computed."
    )
    fixed_point_pos: Boolean = Field(
        default=False, description="A speed hint for tiny-cuda-nn. The exact result is always computed."
    )
    initial_range: tuple[Real, Real] = Field(
        default=(-0.0001, 0.0001), description="The range of the initial parameters. Not in tiny-cuda-nn."
    )


class Permuto(_Encoding):
    """A trainable hashed permutohedral lattice on 1 to 24 inputs.

    Its fields are the keys of this encoding's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Permuto(n_levels=16)
    """

    otype: Literal["Permuto"] = "Permuto"
    n_levels: Integer = Field(
        default=16, ge=1, le=32, description="The number of levels, L."
    )
    n_features_per_level: Integer = Field(
        default=2, ge=1, le=8, description="The values in a row of a level's table, F."
    )
    n_features: Integer | None = Field(
        default=None, ge=1, le=256, description="The total width L * F, in place of `n_levels`."
    )
    n_grid_features: Integer | None = Field(
        default=None, ge=1, le=256, description="Another name for `n_features`."
    )
    log2_hashmap_size: Integer = Field(
        default=19, ge=0, le=31, description="A hashed level has 2 to this power rows."
    )
    base_scale: Real = Field(
        default=16.0, description="The scale of the first level."
    )
    per_level_scale: Real = Field(
        default=2.0, gt=0, description="The growth of the scale from one level to the next."
    )
    interpolation: Literal["Linear"] = Field(
        default="Linear", description="How the vertices of a simplex are blended."
    )
    max_input_grad_dims: Integer | None = Field(
        default=None, ge=0, le=24, description="How many inputs get derivatives; later ones get zeros. By default, all do."
    )
    seed: Integer = Field(
        default=1337, ge=0, le=4294967295, description="The seed of the levels' random shifts."
    )
    scales_table: tuple[Real, ...] | None = Field(
        default=None, description="The scale of each level and input. It is derived; if given, it must agree."
    )
    shifts_table: tuple[Real, ...] | None = Field(
        default=None, description="The shift of each level and input. It is derived; if given, it must agree."
    )
    initial_range: tuple[Real, Real] = Field(
        default=(-0.0001, 0.0001), description="The range of the initial parameters. Not in tiny-cuda-nn."
    )


class MultiLevelEncodingLoD(_Encoding):
    """Fades or switches off the fine levels of its base, by a level ratio in one more input.

    Its fields are the keys of this encoding's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.MultiLevelEncodingLoD(base=schemas.Grid())
    """

    otype: Literal["MultiLevelEncodingLoD"] = "MultiLevelEncodingLoD"
    lod_type: Literal["Hard", "Discontinuous", "Soft", "Continuous"] = Field(
        default="Hard", description="Whether the level at the boundary is switched or faded."
    )
    base: _WithLevels = Field(
        description="The encoding with levels. It takes all inputs but the last."
    )


class Planes(_Encoding):
    """The Composite of K-Planes, HexPlane and tri-planes: a dense grid for each pair of 2 to 6 inputs.

    Its fields are the keys of this encoding's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Planes(base_resolution=64)
    """

    otype: Literal["Planes"] = "Planes"
    base_resolution: Annotated[Integer, Field(ge=1, le=4294967295)] | tuple[Annotated[Integer, Field(ge=1, le=4294967295)], ...] = Field(
        default=64, description="The vertices along an axis of the first level."
    )
    n_levels: Integer = Field(
        default=4, ge=1, le=128, description="The number of levels, L."
    )
    per_level_scale: Annotated[Real, Field(gt=0)] | tuple[Annotated[Real, Field(gt=0)], ...] = Field(
        default=2.0, description="The growth of the resolution from one level to the next."
    )
    n_features_per_level: Integer = Field(
        default=32, ge=1, le=64, description="The values in a row of a level's table, F."
    )
    reduction: Literal["Product", "Sum", "Concatenation"] = Field(
        default="Product", description="How the features of the planes are joined."
    )
    initial_range: tuple[Real, Real] | None = Field(
        default=None, description="The range of the initial parameters. By default it is [0.1, 0.5] under a `Product`, and else that of a Grid."
    )
    time: Boolean = Field(
        default=False, description="Whether the last input is time. Its resolution then does not grow, and under a `Product` its planes start at 1."
    )


class Domain(_Encoding):
    """Maps a box, or all of space, into the unit cube, and encodes the result with its base.

    Its fields are the keys of this encoding's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Domain(base=schemas.Grid())
    """

    otype: Literal["Domain"] = "Domain"
    min: Real | tuple[Real, ...] = Field(
        default=0.0, description="The lower corner of the box."
    )
    max: Real | tuple[Real, ...] = Field(
        default=1.0, description="The upper corner of the box."
    )
    outside: Literal["Extend", "Clamp", "Contract", "ContractCube"] = Field(
        default="Extend", description="What happens to points outside the box."
    )
    base: Encoding = Field(
        description="The encoding that gets the mapped inputs."
    )


class Identity(_Encoding):
    """Each input, scaled and offset.

    Its fields are the keys of this encoding's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Identity(scale=1.0)
    """

    otype: Literal["Identity"] = "Identity"
    scale: Real = Field(
        default=1.0, description="Multiplies each input."
    )
    offset: Real = Field(
        default=0.0, description="Is added after scaling."
    )


class Empty(_Encoding):
    """Takes its inputs and gives no outputs.

    Its fields are the keys of this encoding's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Empty()
    """

    otype: Literal["Empty"] = "Empty"


class Frequency(_Encoding):
    """NeRF's positional encoding: a sine and a cosine for each input and octave.

    Its fields are the keys of this encoding's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Frequency(n_frequencies=12)
    """

    otype: Literal["Frequency"] = "Frequency"
    n_frequencies: Integer = Field(
        default=12, ge=1, le=64, description="The number of octaves for each input."
    )


class FourierFeatures(_Encoding):
    """The sines and then the cosines of 2 pi Bx, for a random or a given matrix B, on 1 to 32 inputs.

    Its fields are the keys of this encoding's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.FourierFeatures(n_frequencies=64)
    """

    otype: Literal["FourierFeatures"] = "FourierFeatures"
    n_frequencies: Integer = Field(
        default=64, ge=1, le=1024, description="The number of rows of B to draw."
    )
    sigma: Real = Field(
        default=10.0, gt=0, description="The standard deviation of the values that are drawn."
    )
    seed: Integer = Field(
        default=1337, ge=0, le=4294967295, description="The seed of those draws."
    )
    frequencies: tuple[tuple[Real, ...], ...] | None = Field(
        default=None, description="The rows of B, each with one number for each input, in place of the other keys. The canonical form always has them."
    )


class TriangleWave(_Encoding):
    """A triangle wave for each input and octave.

    Its fields are the keys of this encoding's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.TriangleWave(n_frequencies=12)
    """

    otype: Literal["TriangleWave"] = "TriangleWave"
    n_frequencies: Integer = Field(
        default=12, ge=1, le=64, description="The number of octaves for each input."
    )


class OneBlob(_Encoding):
    """A smooth one-hot encoding of each input, which wraps around at 0 and 1.

    Its fields are the keys of this encoding's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.OneBlob(n_bins=16)
    """

    otype: Literal["OneBlob"] = "OneBlob"
    n_bins: Integer = Field(
        default=16, ge=1, le=1024, description="The number of bins for each input."
    )


class SphericalHarmonics(_Encoding):
    """The real spherical harmonics of the direction 2x - 1, on 3 inputs.

    Its fields are the keys of this encoding's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.SphericalHarmonics(degree=4)
    """

    otype: Literal["SphericalHarmonics"] = "SphericalHarmonics"
    degree: Integer = Field(
        default=4, ge=1, le=8, description="The number of bands. There are degree^2 outputs."
    )


class Composite(_Encoding):
    """Encodes subsets of the inputs with other encodings, and joins the results.

    Its fields are the keys of this encoding's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Composite(nested=[schemas.OneBlob(n_dims_to_encode=2), schemas.Identity()])
    """

    otype: Literal["Composite"] = "Composite"
    reduction: Literal["Concatenation", "Sum", "Product"] = Field(
        default="Concatenation", description="How the outputs of the parts are joined."
    )
    nested: tuple[Annotated[Encoding | dict[str, Any], Field(union_mode="left_to_right")], ...] = Field(
        description="The parts, in order."
    )


class NRC(_Encoding):
    """The Composite of neural radiance caching: TriangleWave on 3 inputs, OneBlob on 5 and Identity on the rest.

    Its fields are the keys of this encoding's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.NRC(n_frequencies=12)
    """

    otype: Literal["NRC", "OneBlobFrequency"] = "NRC"
    n_frequencies: Integer = Field(
        default=12, ge=1, le=64, description="The number of octaves for each input."
    )
    n_bins: Integer = Field(
        default=4, ge=1, le=1024, description="The number of bins for each input."
    )


class _Network(Model):
    _family: ClassVar[str] = "network"
    otype: str
    n_neurons: Integer | tuple[Integer, ...] = Field(
        default=128, description="The width of every hidden layer, or a list with the width of each."
    )
    n_hidden_layers: Integer = Field(
        default=5, ge=0, le=64, description="The number of hidden layers. A list of widths sets it."
    )
    activation: Annotated[Literal["None", "ReLU", "LeakyReLU", "Exponential", "Sine", "Sigmoid", "Tanh", "SiLU", "Softplus", "Squareplus"] | LeakyReLU | Sine | Softplus | dict[str, Any], NAMES_ITS_OTYPE] = Field(
        default="ReLU", union_mode="left_to_right", description="The activation of the hidden layers."
    )
    output_activation: Annotated[Literal["None", "ReLU", "LeakyReLU", "Exponential", "Sine", "Sigmoid", "Tanh", "SiLU", "Softplus", "Squareplus"] | LeakyReLU | Sine | Softplus | dict[str, Any], NAMES_ITS_OTYPE] = Field(
        default="None", union_mode="left_to_right", description="The activation of the output."
    )
    use_bias: Boolean = Field(
        default=False, description="Gives every layer a bias."
    )
    skips: tuple[Integer, ...] | None = Field(
        default=None, description="The layers that read the encoding again, after the previous layer's outputs. The first layer is 0, and the output layer is n_hidden_layers."
    )
    weight_norm: Boolean = Field(
        default=False, description="Trains the length of each row of a matrix apart from its direction."
    )
    initialization: Annotated[Sphere, NAMES_ITS_OTYPE] | None = Field(
        default=None, description="Makes the network start as the signed distance to a sphere."
    )
    output_scale: Real | tuple[Real, ...] = Field(
        default=1.0, description="Multiplies the output, after its activation."
    )
    output_offset: Real | tuple[Real, ...] = Field(
        default=0.0, description="Is added to the output, after its scale."
    )


class FullyFusedMLP(_Network):
    """A multilayer perceptron.

    Its fields are the keys of this network's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.FullyFusedMLP(n_neurons=128)
    """

    otype: Literal["FullyFusedMLP", "MegakernelMLP"] = "FullyFusedMLP"


class CutlassMLP(_Network):
    """The same function as FullyFusedMLP.

    Its fields are the keys of this network's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.CutlassMLP(n_neurons=128)
    """

    otype: Literal["CutlassMLP", "MLP"] = "CutlassMLP"


class _Convolution(Model):
    _family: ClassVar[str] = "convolution"
    otype: str
    kernel_size: Integer | tuple[Integer, Integer, Integer] = Field(
        default=4, description="The cells of the filter along each axis, or along z, y and x."
    )
    extent: Real | None = Field(
        default=None, gt=0, description="The diameter of the filter, unless a call gives one."
    )
    coordinate_mapping: Literal["ball_to_cube_radial", "ball_to_cube_volume_preserving", "identity"] = Field(
        default="ball_to_cube_radial", description="How the ball around a point is laid onto the filter's cube."
    )
    interpolation: Literal["linear", "linear_border", "nearest_neighbor"] = Field(
        default="linear", description="How the filter is sampled. With linear_border it fades to zero outside."
    )
    align_corners: Boolean = Field(
        default=True, description="Puts the outer cells' centres on the extent, not their faces."
    )
    offset: tuple[Real, ...] | None = Field(
        default=None, description="Added to the position in the filter: x, y and z, in cells."
    )
    normalize: Boolean = Field(
        default=True, description="Divides by the count of neighbours, or the sum of the window."
    )
    window_function: Literal["None", "Poly6"] | None = Field(
        default="None", description="The weight of a neighbour at the normalised distance x. Poly6 is max(0, 1 - x)^3."
    )
    radius_search_metric: Literal["L2", "L1", "Linf"] = Field(
        default="L2", description="The distance that the search and the window use."
    )
    radius_search_ignore_query_points: Boolean = Field(
        default=False, description="Makes the search leave out points that coincide."
    )
    use_dense_layer_for_center: Boolean = Field(
        default=False, description="Adds a linear map of a point's own features."
    )
    use_bias: Boolean = Field(
        default=True, description="Adds a learned value to each output channel."
    )
    activation: Literal["None", "ReLU", "LeakyReLU", "Exponential", "Sine", "Sigmoid", "Tanh", "SiLU", "Softplus", "Squareplus"] | None = Field(
        default="None", description="The activation of the output."
    )
    max_temp_mem_MB: Integer = Field(
        default=64, ge=0, le=1048576, description="The most scratch memory to take, in MiB."
    )
    allow_tf32: Boolean = Field(
        default=False, description="Lets a GPU's matrix products round their factors to 10 bits."
    )


class ContinuousConv(_Convolution):
    """Gathers neighbours through a filter on each output point.

    Its fields are the keys of this convolution's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.ContinuousConv(kernel_size=4)
    """

    otype: Literal["ContinuousConv"] = "ContinuousConv"


class ContinuousConvTranspose(_Convolution):
    """Spreads each input point through a filter on it.

    Its fields are the keys of this convolution's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.ContinuousConvTranspose(kernel_size=4)
    """

    otype: Literal["ContinuousConvTranspose"] = "ContinuousConvTranspose"


class _Loss(Model):
    _family: ClassVar[str] = "loss"


class L2(_Loss):
    """The squared error.

    Its fields are the keys of this loss's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.L2()
    """

    otype: Literal["L2"] = "L2"


class RelativeL2(_Loss):
    """The squared error over the squared prediction.

    Its fields are the keys of this loss's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.RelativeL2()
    """

    otype: Literal["RelativeL2"] = "RelativeL2"


class RelativeL2Luminance(_Loss):
    """The squared error over the squared predicted luminance.

    Its fields are the keys of this loss's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.RelativeL2Luminance()
    """

    otype: Literal["RelativeL2Luminance"] = "RelativeL2Luminance"


class L1(_Loss):
    """The absolute error.

    Its fields are the keys of this loss's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.L1()
    """

    otype: Literal["L1"] = "L1"


class RelativeL1(_Loss):
    """The absolute error over the absolute prediction.

    Its fields are the keys of this loss's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.RelativeL1()
    """

    otype: Literal["RelativeL1"] = "RelativeL1"


class Mape(_Loss):
    """The absolute error over the absolute target.

    Its fields are the keys of this loss's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Mape()
    """

    otype: Literal["Mape"] = "Mape"


class Smape(_Loss):
    """The absolute error over the mean size of the prediction and the target.

    Its fields are the keys of this loss's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Smape()
    """

    otype: Literal["Smape"] = "Smape"


class CrossEntropy(_Loss):
    """The cross entropy of a positive predicted density.

    Its fields are the keys of this loss's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.CrossEntropy()
    """

    otype: Literal["CrossEntropy"] = "CrossEntropy"


class Variance(_Loss):
    """The variance of sampling the target by a positive predicted density.

    Its fields are the keys of this loss's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Variance()
    """

    otype: Literal["Variance"] = "Variance"


class Huber(_Loss):
    """The squared error up to an error of 0.1, then linear.

    Its fields are the keys of this loss's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Huber()
    """

    otype: Literal["Huber", "SmoothL1"] = "Huber"


class LogL1(_Loss):
    """The logarithm of one plus the absolute error.

    Its fields are the keys of this loss's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.LogL1()
    """

    otype: Literal["LogL1"] = "LogL1"


class _Optimizer(Model):
    _family: ClassVar[str] = "optimizer"
    n_params_to_optimize: Annotated[Integer | None, LEFT_TO_FACTORY, DUMPED_AS_IT_IS] = Field(
        default=0, description="How many of the next parameters this entry trains."
    )


class Adam(_Optimizer):
    """Adam, which skips the table parameters that a batch did not touch.

    Its fields are the keys of this optimizer's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Adam(learning_rate=0.001)
    """

    otype: Literal["Adam"] = "Adam"
    learning_rate: Real = Field(
        default=0.001, ge=0, description="The size of a step."
    )
    beta1: Real = Field(
        default=0.9, ge=0, lt=1, description="How much of the gradient's running mean is kept at each step."
    )
    beta2: Real = Field(
        default=0.999, ge=0, lt=1, description="How much of the squared gradient's running mean is kept at each step."
    )
    epsilon: Real = Field(
        default=1e-08, ge=0, description="Added to the root of that mean before dividing by it."
    )
    relative_decay: Real = Field(
        default=0.0, ge=0, description="Shrinks a parameter by this share of it, times the rate."
    )
    absolute_decay: Real = Field(
        default=0.0, ge=0, description="Moves a parameter towards 0 by this much, times the rate."
    )
    l2_reg: Real = Field(
        default=1e-08, ge=0, description="Adds this much of a matrix parameter to its gradient."
    )
    adabound: Boolean = Field(
        default=False, description="Bounds the rate ever more tightly around 0.1."
    )
    clipping_magnitude: Real = Field(
        default=0.0, ge=0, description="The largest size of a parameter, or 0 for no limit."
    )
    gradient_clipping_magnitude: Real = Field(
        default=0.0, ge=0, description="The largest size of a gradient, or 0 for no limit."
    )
    non_matrix_learning_rate_factor: Real = Field(
        default=1.0, ge=0, description="Multiplies the learning rate of the tables."
    )
    non_matrix_l2_reg: Real = Field(
        default=0.0, ge=0, description="Adds this much of a table parameter to its gradient."
    )
    skip_zero_grad_non_matrix_params: Boolean = Field(
        default=True, description="Leaves a table parameter and its state alone where its gradient is 0."
    )
    optimize_matrix_params: Boolean = Field(
        default=True, description="Whether the network is trained."
    )
    optimize_non_matrix_params: Boolean = Field(
        default=True, description="Whether the tables are trained."
    )


class SGD(_Optimizer):
    """Gradient descent with no momentum.

    Its fields are the keys of this optimizer's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.SGD(learning_rate=0.001)
    """

    otype: Literal["SGD"] = "SGD"
    learning_rate: Real = Field(
        default=0.001, ge=0, description="The size of a step."
    )
    l2_reg: Real = Field(
        default=1e-08, ge=0, description="Adds this much of a parameter to its gradient."
    )


class Novograd(_Optimizer):
    """Normalises the gradient of each matrix, and of all the tables.

    Its fields are the keys of this optimizer's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Novograd(learning_rate=0.001)
    """

    otype: Literal["Novograd"] = "Novograd"
    learning_rate: Real = Field(
        default=0.001, ge=0, description="The size of a step."
    )
    beta1: Real = Field(
        default=0.9, ge=0, lt=1, description="How much of the gradient's running mean is kept at each step."
    )
    beta2: Real = Field(
        default=0.999, ge=0, lt=1, description="How much of the squared gradient's running mean is kept at each step."
    )
    epsilon: Real = Field(
        default=1e-08, gt=0, description="Added to the root of that mean before dividing by it."
    )
    relative_decay: Real = Field(
        default=0.0, ge=0, description="Shrinks a parameter by this share of it, times the rate."
    )
    absolute_decay: Real = Field(
        default=0.0, ge=0, description="Moves a parameter towards 0 by this much, times the rate."
    )


class ExponentialDecay(_Optimizer):
    """Lowers the learning rates inside it at fixed intervals.

    Its fields are the keys of this optimizer's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.ExponentialDecay(decay_base=0.1)
    """

    otype: Literal["ExponentialDecay"] = "ExponentialDecay"
    decay_base: Real = Field(
        default=0.1, gt=0, le=1, description="What each decay multiplies the learning rate by."
    )
    decay_start: Integer = Field(
        default=10000, ge=0, le=4294967295, description="The steps before the first decay."
    )
    decay_interval: Integer = Field(
        default=10000, ge=1, le=4294967295, description="The steps from one decay to the next."
    )
    decay_end: Integer = Field(
        default=10000000, ge=0, le=4294967295, description="The steps after which no decay comes."
    )
    nested: Optimizer | None = Field(
        default=None, description="The optimizer inside; Adam if it is left out."
    )


class EMA(_Optimizer):
    """Infers with an exponential moving average of the parameters.

    Its fields are the keys of this optimizer's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.EMA(decay=0.99)
    """

    otype: Literal["EMA"] = "EMA"
    decay: Real = Field(
        default=0.99, ge=0, lt=1, description="How much of the average is kept at each step."
    )
    full_precision: Boolean = Field(
        default=False, description="Has no effect: the average is always float32."
    )
    nested: Optimizer | None = Field(
        default=None, description="The optimizer inside; Adam if it is left out."
    )


class Average(_Optimizer):
    """Infers with the mean of the parameters over the latest steps.

    Its fields are the keys of this optimizer's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Average(n_samples=128)
    """

    otype: Literal["Average"] = "Average"
    n_samples: Integer = Field(
        default=128, ge=1, le=4294967295, description="The steps to average. Each keeps a copy of the parameters."
    )
    nested: Optimizer | None = Field(
        default=None, description="The optimizer inside; Adam if it is left out."
    )


class Batched(_Optimizer):
    """Steps with the mean gradient of several batches.

    Its fields are the keys of this optimizer's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Batched(batch_size_multiplier=16)
    """

    otype: Literal["Batched"] = "Batched"
    batch_size_multiplier: Integer = Field(
        default=16, ge=1, le=4294967295, description="The gradients that are averaged for one nested step."
    )
    nested: Optimizer | None = Field(
        default=None, description="The optimizer inside; Adam if it is left out."
    )


class Lookahead(_Optimizer):
    """Infers with slow parameters that follow the trained ones.

    Its fields are the keys of this optimizer's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.Lookahead(alpha=0.5)
    """

    otype: Literal["Lookahead"] = "Lookahead"
    alpha: Real = Field(
        default=0.5, gt=0, le=1, description="How far the slow parameters move towards the fast ones."
    )
    n_steps: Integer = Field(
        default=16, ge=1, le=4294967295, description="The steps between two such moves."
    )
    nested: Optimizer | None = Field(
        default=None, description="The optimizer inside; Adam if it is left out."
    )


class CompositeOptimizer(_Optimizer):
    """Gives each range of the parameters an optimizer of its own.

    Its fields are the keys of this optimizer's config, and each has a description of its own. A
    value that is not valid raises pydantic's `ValidationError`.

    Examples:
        >>> config = schemas.CompositeOptimizer(nested=[schemas.Adam(n_params_to_optimize=1000)])
    """

    otype: Literal["Composite"] = "Composite"
    nested: tuple[Optimizer, ...] = Field(
        description="The optimizers, which take the parameters in order."
    )


Encoding: TypeAlias = Annotated[
    Annotated[Grid, Tag("Grid")]
    | Annotated[Permuto, Tag("Permuto")]
    | Annotated[MultiLevelEncodingLoD, Tag("MultiLevelEncodingLoD")]
    | Annotated[Planes, Tag("Planes")]
    | Annotated[Domain, Tag("Domain")]
    | Annotated[Identity, Tag("Identity")]
    | Annotated[Empty, Tag("Empty")]
    | Annotated[Frequency, Tag("Frequency")]
    | Annotated[FourierFeatures, Tag("FourierFeatures")]
    | Annotated[TriangleWave, Tag("TriangleWave")]
    | Annotated[OneBlob, Tag("OneBlob")]
    | Annotated[SphericalHarmonics, Tag("SphericalHarmonics")]
    | Annotated[Composite, Tag("Composite")]
    | Annotated[NRC, Tag("NRC")],
    tagged_by_otype("OneBlob"),
]
Network: TypeAlias = Annotated[
    Annotated[FullyFusedMLP, Tag("FullyFusedMLP")]
    | Annotated[CutlassMLP, Tag("CutlassMLP")],
    tagged_by_otype("CutlassMLP"),
]
Convolution: TypeAlias = Annotated[
    Annotated[ContinuousConv, Tag("ContinuousConv")]
    | Annotated[ContinuousConvTranspose, Tag("ContinuousConvTranspose")],
    tagged_by_otype("ContinuousConv"),
]
Loss: TypeAlias = Annotated[
    Annotated[L2, Tag("L2")]
    | Annotated[RelativeL2, Tag("RelativeL2")]
    | Annotated[RelativeL2Luminance, Tag("RelativeL2Luminance")]
    | Annotated[L1, Tag("L1")]
    | Annotated[RelativeL1, Tag("RelativeL1")]
    | Annotated[Mape, Tag("Mape")]
    | Annotated[Smape, Tag("Smape")]
    | Annotated[CrossEntropy, Tag("CrossEntropy")]
    | Annotated[Variance, Tag("Variance")]
    | Annotated[Huber, Tag("Huber")]
    | Annotated[LogL1, Tag("LogL1")],
    tagged_by_otype("RelativeL2"),
]
Optimizer: TypeAlias = Annotated[
    Annotated[Adam, Tag("Adam")]
    | Annotated[SGD, Tag("SGD")]
    | Annotated[Novograd, Tag("Novograd")]
    | Annotated[ExponentialDecay, Tag("ExponentialDecay")]
    | Annotated[EMA, Tag("EMA")]
    | Annotated[Average, Tag("Average")]
    | Annotated[Batched, Tag("Batched")]
    | Annotated[Lookahead, Tag("Lookahead")]
    | Annotated[CompositeOptimizer, Tag("CompositeOptimizer")],
    tagged_by_otype("Adam", "optimizer"),
]
_WithLevels: TypeAlias = Annotated[
    Annotated[Grid, Tag("Grid")]
    | Annotated[Permuto, Tag("Permuto")]
    | Annotated[Domain, Tag("Domain")],
    tagged_by_otype(""),
]
Config: TypeAlias = Encoding | Network | Convolution | Loss | Optimizer
