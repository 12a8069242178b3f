[Differentiable]
float[count] slice<let count : int, let N : int>(float values[N], int first)
{
    float part[count] = {};
    [ForceUnroll]
    for (int i = 0; i < count; ++i)
        part[i] = values[first + i];
    return part;
}

void place<let count : int, let N : int>(inout float values[N], int first, float part[count])
{
    for (int i = 0; i < count; ++i)
        values[first + i] = part[i];
}

// This and the loops over levels and steps spell out their derivatives. Those that Slang derives
// add up whole arrays in every turn, which costs the square of the width, and keep buffers in
// variables, which is optional in Vulkan.
[ForwardDerivative(placed_forward)]
[BackwardDerivative(placed_backward)]
float[N] placed<let count : int, let N : int>(float values[N], int first, float part[count])
{
    place(values, first, part);
    return values;
}

DifferentialPair<float[N]> placed_forward<let count : int, let N : int>(
    DifferentialPair<float[N]> values, int first, DifferentialPair<float[count]> part)
{
    return diffPair(placed(values.p, first, part.p), placed(values.d, first, part.d));
}

void placed_backward<let count : int, let N : int>(
    inout DifferentialPair<float[N]> values, int first, inout DifferentialPair<float[count]> part,
    float gradient[N])
{
    float taken[count] = {};
    for (int i = 0; i < count; ++i)
    {
        taken[i] = gradient[first + i];
        gradient[first + i] = 0;
    }
    values = diffPair(values.p, gradient);
    part = diffPair(part.p, taken);
}

[Differentiable]
float[N] add<let N : int>(float a[N], float b[N])
{
    [ForceUnroll]
    for (int i = 0; i < N; ++i)
        a[i] += b[i];
    return a;
}

[Differentiable]
float[N] multiply<let N : int>(float a[N], float b[N])
{
    [ForceUnroll]
    for (int i = 0; i < N; ++i)
        a[i] *= b[i];
    return a;
}

[Differentiable]
float[N] scaled<let N : int>(float a[N], float factor)
{
    [ForceUnroll]
    for (int i = 0; i < N; ++i)
        a[i] *= factor;
    return a;
}

/// Unlike `saturate`, it keeps its slope at both ends, and NaN stays NaN.
[Differentiable]
float clamp_to_unit(float x)
{
    return select(x < 0, 0, select(x > 1, 1, x));
}

/// Unlike `isnan`, this survives a compiler that assumes finite numbers.
bool is_nan(float x)
{
    return (asuint(x) & 0x7fffffff) > 0x7f800000;
}

/// `exp2` need not be exact.
float power_of_two(int exponent)
{
    return asfloat(uint(127 + exponent) << 23);
}
