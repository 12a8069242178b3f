/// One level of a trainable encoding, which blends C rows for a point of D inputs.
interface ILevel<let D : int, let C : int>
{
    [Differentiable, NoDiffThis]
    float[C] weights(float x[D], out uint rows[C]);
}

/// How many levels count, from the first, and the weight of the last of them.
struct Detail
{
    int n_levels;
    float last_weight;

    float weight(int level) { return level == n_levels - 1 ? last_weight : 1; }
}

Detail full_detail(int n_levels)
{
    return { n_levels, 1 };
}

Detail soft_detail(int n_levels, float ratio)
{
    // The `max` keeps the product and the sum from being fused, which would move the boundaries.
    let reach = min(max(ratio * n_levels, -1) + 0.001, n_levels);
    return { is_nan(ratio) ? 0 : int(ceil(reach)), reach - (ceil(reach) - 1) };
}

Detail hard_detail(int n_levels, float ratio)
{
    return full_detail(soft_detail(n_levels, ratio).n_levels);
}

Detail at_most(Detail detail, int n_levels)
{
    return detail.n_levels > n_levels ? full_detail(n_levels) : detail;
}

/// All the levels of a table. A level that is off is not read, so it gives zeros even if it holds
/// NaN.
[ForwardDerivative(for_each_level_forward)]
[BackwardDerivative(for_each_level_backward)]
float[L * F] for_each_level<
    let L : int, let F : int, let D : int, let C : int, Level : ILevel<D, C>, T : ITable>(
    T table, Level levels[L], uint offsets[L], Detail detail, float x[D])
{
    float y[L * F] = {};
    for (int l = 0; l < L; ++l)
    {
        if (l >= detail.n_levels)
            continue;
        uint rows[C] = {};
        let weights = weights_of<D, C>(levels[l], detail.weight(l), x, rows);
        float sum[F] = {};
        for (int c = 0; c < C; ++c)
            sum = add(sum, scaled(row_of<F>(table, offsets[l] + F * rows[c]), weights[c]));
        place(y, l * F, sum);
    }
    return y;
}

DifferentialPair<float[L * F]> for_each_level_forward<
    let L : int, let F : int, let D : int, let C : int, Level : ILevel<D, C>, T : ITable>(
    DifferentialPtrPair<T> table, Level levels[L], uint offsets[L], Detail detail,
    DifferentialPair<float[D]> x)
{
    float y[L * F] = {}, tangent[L * F] = {};
    for (int l = 0; l < L; ++l)
    {
        if (l >= detail.n_levels)
            continue;
        uint rows[C] = {};
        let weights = fwd_diff(weights_of<D, C, Level>)(levels[l], detail.weight(l), x, rows);
        float sum[F] = {}, slope[F] = {};
        for (int c = 0; c < C; ++c)
        {
            let row = fwd_diff(row_of<F, T>)(table, offsets[l] + F * rows[c]);
            sum = add(sum, scaled(row.p, weights.p[c]));
            slope = add(slope, add(scaled(row.d, weights.p[c]), scaled(row.p, weights.d[c])));
        }
        place(y, l * F, sum);
        place(tangent, l * F, slope);
    }
    return diffPair(y, tangent);
}

void for_each_level_backward<
    let L : int, let F : int, let D : int, let C : int, Level : ILevel<D, C>, T : ITable>(
    DifferentialPtrPair<T> table, Level levels[L], uint offsets[L], Detail detail,
    inout DifferentialPair<float[D]> x, float dy[L * F])
{
    float dx[D] = {};
    for (int l = 0; l < L; ++l)
    {
        if (l >= detail.n_levels)
            continue;
        uint rows[C] = {};
        let weights = weights_of<D, C>(levels[l], detail.weight(l), x.p, rows);
        let upstream = slice<F>(dy, l * F);
        float dweights[C] = {};
        for (int c = 0; c < C; ++c)
        {
            let first = offsets[l] + F * rows[c];
            let row = row_of<F>(table.p, first);
            for (int f = 0; f < F; ++f)
                dweights[c] += row[f] * upstream[f];
            bwd_diff(row_of<F, T>)(table, first, scaled(upstream, weights[c]));
        }
        var input = diffPair(x.p);
        bwd_diff(weights_of<D, C, Level>)(levels[l], detail.weight(l), input, dweights);
        dx = add(dx, input.d);
    }
    x = diffPair(x.p, dx);
}

[Differentiable]
float[C] weights_of<let D : int, let C : int, Level : ILevel<D, C>>(
    Level level, no_diff float level_weight, float x[D], out uint rows[C])
{
    return scaled(level.weights(x, rows), level_weight);
}

[Differentiable]
float[F] row_of<let F : int, T : ITable>(T table, uint first)
{
    return T.load<F>(table, first);
}

/// A whole number modulo 2^32. Casting one that an int cannot hold is undefined.
uint wrap_to_index(float whole)
{
    let rest = abs(whole) - floor(abs(whole) * 0x1p-32) * 0x1p32;
    return whole < 0 ? 0 - uint(rest) : uint(rest);
}
