// The demo's model: the exported encoding, then a ReLU network whose weights stay as they are.
import encoding;

uniform encoding.Table table;
uniform encoding.TableDifferential gradient;
StructuredBuffer<float> weights;

uniform uint count;
StructuredBuffer<float2> positions;
RWStructuredBuffer<float> colours; // three a position

/// The product with the row-major matrix that starts at weights[first].
[BackwardDerivative(layer_backward)]
float[O] layer<let O : int, let I : int>(uint first, bool has_relu, float x[I])
{
    float y[O] = {};
    for (int row = 0; row < O; ++row)
    {
        float sum = 0;
        for (int i = 0; i < I; ++i)
            sum += weights[first + row * I + i] * x[i];
        y[row] = has_relu ? max(sum, 0) : sum;
    }
    return y;
}

void layer_backward<let O : int, let I : int>(
    uint first, bool has_relu, inout DifferentialPair<float[I]> x, float dy[O])
{
    let y = layer<O>(first, has_relu, x.p);
    float dx[I] = {};
    for (int row = 0; row < O; ++row)
    {
        let upstream = has_relu && y[row] <= 0 ? 0 : dy[row];
        for (int i = 0; i < I; ++i)
            dx[i] += weights[first + row * I + i] * upstream;
    }
    x = diffPair(x.p, dx);
}

[Differentiable]
float3 colour_at(encoding.Table table, no_diff float2 position)
{
    let features = encoding.encode(table, { position.x, position.y });
    var hidden = layer<N_NEURONS>(0, true, features);
    uint first = N_NEURONS * encoding.n_output_dims;
    [ForceUnroll]
    for (int i = 1; i < N_HIDDEN_LAYERS; ++i)
    {
        hidden = layer<N_NEURONS>(first, true, hidden);
        first += N_NEURONS * N_NEURONS;
    }
    let rgb = layer<3>(first, false, hidden);
    return float3(rgb[0], rgb[1], rgb[2]);
}

[Differentiable]
float loss(encoding.Table table, no_diff float2 position, no_diff float3 target)
{
    let error = colour_at(table, position) - target;
    return dot(error, error) / 3;
}

[shader("compute")]
[numthreads(64, 1, 1)]
void render(uint i: SV_DispatchThreadID)
{
    if (i >= count)
        return;
    let colour = colour_at(table, positions[i]);
    for (int k = 0; k < 3; ++k)
        colours[3 * i + k] = colour[k];
}

/// Adds the gradient of the mean loss to `gradient`.
[shader("compute")]
[numthreads(64, 1, 1)]
void differentiate(uint i: SV_DispatchThreadID)
{
    if (i >= count)
        return;
    let target = float3(colours[3 * i], colours[3 * i + 1], colours[3 * i + 2]);
    let pair = DifferentialPtrPair<encoding.Table>(table, gradient);
    bwd_diff(loss)(pair, positions[i], target, 1.0 / count);
}

/// Takes a step down the gradient, and clears it.
[shader("compute")]
[numthreads(256, 1, 1)]
void descend(
    uint i: SV_DispatchThreadID, uniform RWStructuredBuffer<float> values, uniform float rate)
{
    if (i >= encoding.n_params)
        return;
    values[i] -= rate * gradient.buffer.Load<float>(4 * i);
    gradient.buffer.Store(4 * i, 0.0);
}
