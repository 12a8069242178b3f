/// The Fourier features of Tancik et al. (2020), for a matrix B of R rows.
struct FourierFeatures<let D : int, let R : int, B : ICoefficients> : IFixed<D, 1>
{
    [Differentiable, NoDiffThis]
    float[1] values(float x[D], int step)
    {
        float turns = step < R ? 0 : 0.25;
        [ForceUnroll]
        for (int k = 0; k < D; ++k)
            turns += fraction_of_product(no_diff B.at(step % R * D + k), x[k]);
        return { sincos_pi(2 * turns).x };
    }
}

/// a * x less a whole number, so that high frequencies lose nothing. Both factors are cut into
/// halves whose products are exact, since Vulkan and Direct3D leave open whether `fma` is fused.
[ForwardDerivative(fraction_of_product_forward)]
[BackwardDerivative(fraction_of_product_backward)]
float fraction_of_product(no_diff float a, float x)
{
    let high = asfloat(asuint(float2(a, x)) & 0xfffff000);
    let low = float2(a, x) - high;
    let products = float4(high.x, high.x, low.x, low.x) * float4(high.y, low.y, high.y, low.y);
    return dot(products - round(products), float4(1));
}

DifferentialPair<float> fraction_of_product_forward(float a, DifferentialPair<float> x)
{
    return diffPair(fraction_of_product(a, x.p), a * x.d);
}

void fraction_of_product_backward(float a, inout DifferentialPair<float> x, float gradient)
{
    x = diffPair(x.p, a * gradient);
}
