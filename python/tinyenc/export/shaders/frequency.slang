/// The positional encoding of NeRF (Mildenhall et al. 2020).
struct Frequency : IFixed<1, 2>
{
    [Differentiable, NoDiffThis]
    float[2] values(float x[1], int k)
    {
        let wave = sincos_pi(x[0] * no_diff power_of_two(k));
        return { wave.x, wave.y };
    }
}
