// Renders and trains the demo's model, which render.py exports.
import fit_model;

uniform fit_model.Table table;
uniform fit_model.TableDifferential gradient;

uniform uint count;
StructuredBuffer<float2> positions;
RWStructuredBuffer<float> colours; // three a position

[Differentiable]
float3 colour_at(fit_model.Table table, no_diff float2 position)
{
    let rgb = fit_model.evaluate(table, { position.x, position.y });
    return float3(rgb[0], rgb[1], rgb[2]);
}

[Differentiable]
float loss(fit_model.Table table, no_diff float2 position, no_diff float3 target)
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
    let pair = DifferentialPtrPair<fit_model.Table>(table, gradient);
    bwd_diff(loss)(pair, positions[i], target, 1.0 / count);
}

/// Takes a step down the gradient, and clears it. Few points reach any one row of the grid, so
/// those take longer steps than the network's weights, which come first.
[shader("compute")]
[numthreads(256, 1, 1)]
void descend(
    uint i: SV_DispatchThreadID,
    uniform RWStructuredBuffer<float> values,
    uniform uint n_weights,
    uniform float2 rates)
{
    if (i >= fit_model.n_params)
        return;
    values[i] -= (i < n_weights ? rates.x : rates.y) * gradient.buffer.Load<float>(4 * i);
    gradient.buffer.Store(4 * i, 0.0);
}
