/// The cheap stand-in for sines of Müller, Rousselle, Novák and Keller (2021).
struct TriangleWave : IFixed<1, 1>
{
    [Differentiable, NoDiffThis]
    float[1] values(float x[1], int k)
    {
        // Whole periods go first, or rounding would swallow the phase of a high frequency.
        let phase = frac(x[0] * no_diff power_of_two(k - 1)) + float(k % 4) / 4;
        let centred = frac(phase) - 0.5;
        return { centred * (centred < 0 ? -4.0 : 4.0) - 1 };
    }
}
