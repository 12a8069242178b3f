enum Interpolation { Nearest, Linear, Smoothstep }

/// How the terms c[k] * factors[k] of a vertex c become an index.
enum Indexing { Sum, Xor, Rng }

/// A level of the multiresolution grid of Müller, Evans, Schied and Keller (2022).
struct Grid<
    let D : int, let C : int, let interpolation : Interpolation, let has_rng_levels : bool,
    let aligns_corners : bool> : ILevel<D, C>
{
    float scales[D]; ///< with `aligns_corners`, each is its axis's resolution less 1
    uint n_rows; ///< a power of two, unless the indexing is `Sum`
    Indexing indexing;
    uint factors[D];

    [Differentiable, NoDiffThis]
    float[C] weights(float x[D], out uint rows[C])
    {
        uint cell[D] = {};
        float t[D] = {};
        [ForceUnroll]
        for (int k = 0; k < D; ++k)
        {
            let position =
                aligns_corners ? clamp_to_unit(x[k]) * scales[k] : grid_position(scales[k], x[k]);
            let below = no_diff cell_of(detach(position), scales[k]);
            cell[k] = no_diff wrap_to_index(below);
            t[k] = position - below;
            if (interpolation == Interpolation.Smoothstep)
                t[k] = t[k] * t[k] * (3 - 2 * t[k]);
        }

        rows = rows_around(cell);
        float products[C] = {};
        [ForceUnroll]
        for (int corner = 0; corner < C; ++corner)
            products[corner] = interpolation == Interpolation.Nearest ? 1 : weight_of(corner, t);
        return products;
    }

    static float cell_of(float position, float scale)
    {
        let below = floor(position);
        if (!aligns_corners)
            return below;
        if (interpolation != Interpolation.Nearest)
            return min(below, max(scale - 1, 0));
        // A tie goes to the even vertex, which `round` does not promise.
        let t = position - below;
        return below + float(t > 0.5 || (t == 0.5 && frac(below / 2) != 0));
    }

    [Differentiable]
    static float weight_of(int corner, float t[D])
    {
        float weight = 1;
        [ForceUnroll]
        for (int k = 0; k < D; ++k)
            weight *= select(bool(corner >> k & 1), t[k], 1 - t[k]);
        return weight;
    }

    uint[C] rows_around(uint cell[D])
    {
        uint rows[C] = {};
        for (int corner = 0; corner < C; ++corner)
        {
            uint sum = 0, mixed = 0;
            uint2 draw = 0;
            [ForceUnroll]
            for (int k = 0; k < D; ++k)
            {
                let term = (cell[k] + (corner >> k & 1)) * factors[k];
                sum += term;
                mixed ^= term;
                draw ^= shift_left_64(term, k * (64 / D));
            }
            if (has_rng_levels && indexing == Indexing.Rng)
                mixed = pcg32_draw(1337, draw);
            if (indexing == Indexing.Sum)
                rows[corner] = sum % n_rows;
            else
                rows[corner] = mixed & (n_rows - 1);
        }
        return rows;
    }
}

/// scale * x + 0.5 with one rounding. With two, a point now and then lands elsewhere in its cell
/// than it did in training, and Vulkan and Direct3D leave open whether `fma` is fused.
[ForwardDerivative(grid_position_forward)]
[BackwardDerivative(grid_position_backward)]
float grid_position(no_diff float scale, float x)
{
    __target_switch
    {
    case cuda:
    case metal:
        return fma(scale, x, 0.5);
    default:
        return product_plus_half(scale, x);
    }
}

DifferentialPair<float> grid_position_forward(float scale, DifferentialPair<float> x)
{
    return diffPair(grid_position(scale, x.p), scale * x.d);
}

void grid_position_backward(float scale, inout DifferentialPair<float> x, float gradient)
{
    x = diffPair(x.p, scale * gradient);
}

/// a * b + 0.5 in integers, which no compiler may rearrange. The sum is cut to 31 bits, the last of
/// which is set if anything was dropped, so converting it rounds as the exact sum would. (Where a
/// negative product cancels the half to within 1/16, the result is within 2^-29 of that.)
float product_plus_half(float a, float b)
{
    let bits = asint(float2(a, b));
    let exponents = bits >> 23 & 0xff;
    let significands = bits & 0x7fffff | 0x800000;
    let upper = significands >> 12;
    let lower = significands & 0xfff;

    // The magnitude of the product is (high + low / 2^20) * 2^unit.
    let middle = upper.x * lower.y + lower.x * upper.y + (lower.x * lower.y >> 12);
    int high = (upper.x * upper.y << 6) + (middle >> 6);
    int low = int(uint(significands.x) * uint(significands.y) & 0x3ffff) << 2;
    let unit = exponents.x + exponents.y - 282;

    // The half is bit `half_bit` of high, or else falls in low. Beside a small product, high must
    // make room for it.
    let sign = (bits.x ^ bits.y) < 0 ? -1 : 1;
    let half_bit = -1 - unit;
    let room = clamp(half_bit - 30, 0, 31);
    low = sign * low + (half_bit < 0 ? 1 << clamp(half_bit + 20, 0, 19) : 0);
    high = sign * high + (low >> 20);
    let is_inexact = (low & 0xfffff) != 0 || high != high >> room << room;
    let sum = (high >> room) + (half_bit < 0 ? 0 : 1 << clamp(half_bit, 0, 30)) | int(is_inexact);

    let product = a * b;
    let is_extreme = is_nan(product) || abs(product) < 0x1p-28 || abs(product) > 0x1p100;
    return is_extreme ? product + 0.5 : float(sum) * power_of_two(unit + room);
}

// 64-bit integers are optional in Vulkan, so these are pairs of a low and a high word.

uint2 shift_left_64(uint value, int count)
{
    let shifted = value << (count & 31);
    return count < 32 ? uint2(shifted, value >> 1 >> (31 - count & 31)) : uint2(0, shifted);
}

/// a * b + c, wrapping.
uint2 multiply_add_64(uint2 a, uint2 b, uint2 c)
{
    let upper = uint2(a.x, b.x) >> 16;
    let lower = uint2(a.x, b.x) & 0xffff;
    let first = upper.x * lower.y + (lower.x * lower.y >> 16);
    let second = lower.x * upper.y + (first & 0xffff);
    let overflow = upper.x * upper.y + (first >> 16) + (second >> 16);
    let low = a.x * b.x + c.x;
    return uint2(low, overflow + a.x * b.y + a.y * b.x + c.y + uint(low < c.x));
}

/// Draw number `draw` of O'Neill's PCG XSH-RR 64/32, reached by squaring the step.
uint pcg32_draw(uint seed, uint2 draw)
{
    uint2 factor = uint2(0x4c957f2d, 0x5851f42d), addend = uint2(3, 0);
    uint2 state = multiply_add_64(uint2(3 + seed, 0), factor, addend);
    for (; any(draw != 0); draw = uint2(draw.x >> 1 | draw.y << 31, draw.y >> 1))
    {
        if (bool(draw.x & 1))
            state = multiply_add_64(state, factor, addend);
        addend = multiply_add_64(addend, factor, addend);
        factor = multiply_add_64(factor, factor, 0);
    }
    let folded = state ^ uint2(state.x >> 18 | state.y << 14, state.y >> 18);
    let mixed = folded.x >> 27 | folded.y << 5;
    let rotation = state.y >> 27;
    return mixed >> rotation | mixed << (32 - rotation & 31);
}
