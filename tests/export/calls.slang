// Every call of an exported module, on one point a thread.
#ifdef WHOLE_MODEL
import encoding_model;
#define encoding encoding_model
#define encode evaluate
#define encode_frozen evaluate_frozen
#else
import encoding;
#endif

static const int D = encoding.n_input_dims, W = encoding.n_output_dims;

uniform uint n_points;
uniform encoding.Table table;
uniform encoding.TableDifferential direction, dparams;
StructuredBuffer<float> x, u, dy;
RWStructuredBuffer<float> y, tangent, dx;

float[N] load<let N : int>(StructuredBuffer<float> buffer, uint i)
{
    float values[N] = {};
    for (int k = 0; k < N; ++k)
        values[k] = buffer[i * N + k];
    return values;
}

void store<let N : int>(RWStructuredBuffer<float> buffer, uint i, float values[N])
{
    for (int k = 0; k < N; ++k)
        buffer[i * N + k] = values[k];
}

[shader("compute")]
[numthreads(32, 1, 1)]
void trainable(uint i: SV_DispatchThreadID)
{
    if (i >= n_points)
        return;
    var pair = diffPair(load<D>(x, i), load<D>(u, i));
    store(y, i, encoding.encode(table, pair.p));

    let moving = DifferentialPtrPair<encoding.Table>(table, direction);
    store(tangent, i, fwd_diff(encoding.encode)(moving, pair).d);

    let learning = DifferentialPtrPair<encoding.Table>(table, dparams);
    bwd_diff(encoding.encode)(learning, pair, load<W>(dy, i));
    store(dx, i, pair.d);
}

[Differentiable]
float[W] field(float position[D])
{
    return encoding.encode_frozen(table, position);
}

[shader("compute")]
[numthreads(32, 1, 1)]
void frozen(uint i: SV_DispatchThreadID)
{
    if (i >= n_points)
        return;
    var pair = diffPair(load<D>(x, i), load<D>(u, i));
    store(y, i, field(pair.p));
    store(tangent, i, fwd_diff(field)(pair).d);
    bwd_diff(field)(pair, load<W>(dy, i));
    store(dx, i, pair.d);
}
