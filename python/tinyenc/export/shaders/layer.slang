static const uint no_bias = 0xffffffff;

/// Where a layer's row-major matrix and its bias start in the flat parameters, and its activation.
struct KnownLayer
{
    uint first_weight;
    uint first_bias;
    Activation activation;
    float constant;
}

[Differentiable]
float parameter<T : ITable>(T table, uint index)
{
    return T.load<1>(table, index)[0];
}

void add_gradient<T : ITable>(DifferentialPtrPair<T> table, uint index, float amount)
{
#ifdef TINYENC_WAVE_SUMS
    // Every point adds to every weight, so the lanes of a wave would queue for the same address.
    if (WaveActiveAllEqual(index))
    {
        let total = WaveActiveSum(amount);
        amount = WaveIsFirstLane() ? total : 0;
    }
#endif
    bwd_diff(parameter<T>)(table, index, amount);
}

/// The input of a layer that reads the previous layer and then the encoding.
[Differentiable]
float[I] joined<let I : int, let P : int, let F : int>(float previous[P], float features[F])
{
    float x[I] = {};
    return placed(placed(x, 0, previous), P, features);
}

/// One unit's input, before its activation.
float unit_sum<let I : int, T : ITable>(T table, KnownLayer layer, int row, float x[I])
{
    float sum = 0;
    if (layer.first_bias != no_bias)
        sum = parameter(table, layer.first_bias + row);
    for (int i = 0; i < I; ++i)
        sum += parameter(table, layer.first_weight + row * I + i) * x[i];
    return sum;
}

// The derivatives are spelt out for the same reasons as those of `placed`. The loops over rows stay
// loops, since a driver takes many times as long to compile a whole unrolled matrix.
[ForwardDerivative(apply_layer_forward)]
[BackwardDerivative(apply_layer_backward)]
float[O] apply_layer<let O : int, let I : int, T : ITable>(T table, KnownLayer layer, float x[I])
{
    float y[O] = {};
    [loop]
    for (int row = 0; row < O; ++row)
        y[row] = activate(layer.activation, layer.constant, unit_sum(table, layer, row, x)).x;
    return y;
}

DifferentialPair<float[O]> apply_layer_forward<let O : int, let I : int, T : ITable>(
    DifferentialPtrPair<T> table, KnownLayer layer, DifferentialPair<float[I]> x)
{
    float y[O] = {}, tangent[O] = {};
    let point = x.p;
    let direction = x.d;
    [loop]
    for (int row = 0; row < O; ++row)
    {
        float2 sum = 0;
        if (layer.first_bias != no_bias)
        {
            let bias = fwd_diff(parameter<T>)(table, layer.first_bias + row);
            sum = float2(bias.p, bias.d);
        }
        for (int i = 0; i < I; ++i)
        {
            let weight = fwd_diff(parameter<T>)(table, layer.first_weight + row * I + i);
            sum += float2(weight.p * point[i], weight.p * direction[i] + weight.d * point[i]);
        }
        let activated = activate(layer.activation, layer.constant, sum.x);
        y[row] = activated.x;
        tangent[row] = activated.y * sum.y;
    }
    return diffPair(y, tangent);
}

void apply_layer_backward<let O : int, let I : int, T : ITable>(
    DifferentialPtrPair<T> table, KnownLayer layer, inout DifferentialPair<float[I]> x, float dy[O])
{
    float dx[I] = {};
    let point = x.p;
    [loop]
    for (int row = 0; row < O; ++row)
    {
        let upstream = dy[row] * activate(layer.activation, layer.constant, unit_sum(table.p, layer, row, point)).y;
        if (upstream == 0)
            continue;
        if (layer.first_bias != no_bias)
            add_gradient(table, layer.first_bias + row, upstream);
        for (int i = 0; i < I; ++i)
        {
            let index = layer.first_weight + row * I + i;
            dx[i] += parameter(table.p, index) * upstream;
            add_gradient(table, index, point[i] * upstream);
        }
    }
    x = diffPair(point, dx);
}
