/// The one-blob encoding of Müller et al. (2019), with a quartic kernel that wraps around.
struct OneBlob<let n_bins : int> : IFixed<1, 1>
{
    [Differentiable, NoDiffThis]
    float[1] values(float x[1], int bin)
    {
        let centre = x[0] * n_bins;
        return { mass(bin - n_bins, centre) + mass(bin, centre) + mass(bin + n_bins, centre) };
    }

    [Differentiable]
    static float mass(int edge, float centre)
    {
        return kernel_integral(float(edge + 1) - centre) - kernel_integral(float(edge) - centre);
    }

    /// The integral of (15/16)(1 - u^2)^2 from 0.
    [Differentiable]
    static float kernel_integral(float distance)
    {
        let u = select(distance < -1, -1.0, select(distance > 1, 1.0, distance));
        let square = u * u;
        return u * ((square * (3.0 / 16) - 10.0 / 16) * square + 15.0 / 16);
    }
}
