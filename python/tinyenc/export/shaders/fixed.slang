/// An encoding without parameters. It maps a group of D inputs to runs of W values, one a step.
interface IFixed<let D : int, let W : int>
{
    [Differentiable, NoDiffThis]
    float[W] values(float x[D], int step);
}

/// A long list of constants. As a member of the maths, it would be copied in every step.
interface ICoefficients
{
    static float at(int index);
}

/// Applies it to G groups in turn, for S steps each.
[ForwardDerivative(for_each_step_forward)]
[BackwardDerivative(for_each_step_backward)]
float[G * S * W] for_each_step<
    let G : int, let S : int, let D : int, let W : int, Math : IFixed<D, W>>(
    Math math, float x[G * D])
{
    float y[G * S * W] = {};
    for (int run = 0; run < G * S; ++run)
        place(y, run * W, one_step<D, W>(math, slice<D>(x, run / S * D), run % S));
    return y;
}

DifferentialPair<float[G * S * W]> for_each_step_forward<
    let G : int, let S : int, let D : int, let W : int, Math : IFixed<D, W>>(
    Math math, DifferentialPair<float[G * D]> x)
{
    float y[G * S * W] = {}, tangent[G * S * W] = {};
    for (int run = 0; run < G * S; ++run)
    {
        let input = diffPair(slice<D>(x.p, run / S * D), slice<D>(x.d, run / S * D));
        let values = fwd_diff(one_step<D, W, Math>)(math, input, run % S);
        place(y, run * W, values.p);
        place(tangent, run * W, values.d);
    }
    return diffPair(y, tangent);
}

void for_each_step_backward<
    let G : int, let S : int, let D : int, let W : int, Math : IFixed<D, W>>(
    Math math, inout DifferentialPair<float[G * D]> x, float dy[G * S * W])
{
    float dx[G * D] = {};
    for (int run = 0; run < G * S; ++run)
    {
        let first = run / S * D;
        var input = diffPair(slice<D>(x.p, first));
        bwd_diff(one_step<D, W, Math>)(math, input, run % S, slice<W>(dy, run * W));
        place(dx, first, add(slice<D>(dx, first), input.d));
    }
    x = diffPair(x.p, dx);
}

[Differentiable]
float[W] one_step<let D : int, let W : int, Math : IFixed<D, W>>(Math math, float x[D], int step)
{
    return math.values(x, step);
}
