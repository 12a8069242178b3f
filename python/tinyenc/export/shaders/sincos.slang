/// sin(pi x) and cos(pi x), by an exact reduction and Taylor series: Vulkan's `sin` may be off by
/// 2^-11, and by more outside one period.
[ForwardDerivative(sincos_pi_forward)]
[BackwardDerivative(sincos_pi_backward)]
float2 sincos_pi(float x)
{
    let nearest = round(x);
    let angle = float.getPi() * (x - nearest);
    float2 series = 1;
    [ForceUnroll]
    for (int n = 12; n > 0; n -= 2)
        series = 1 - series * (angle * angle) * (1 / float2(n * (n + 1), n * (n - 1)));
    return float2(angle, 1) * series * (frac(nearest / 2) == 0 ? 1 : -1);
}

DifferentialPair<float2> sincos_pi_forward(DifferentialPair<float> x)
{
    let wave = sincos_pi(x.p);
    return diffPair(wave, float2(wave.y, -wave.x) * (float.getPi() * x.d));
}

void sincos_pi_backward(inout DifferentialPair<float> x, float2 gradient)
{
    x = diffPair(x.p, dot(gradient, sincos_pi_forward(diffPair(x.p, 1.0)).d));
}
