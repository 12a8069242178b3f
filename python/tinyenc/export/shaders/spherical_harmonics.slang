/// Real spherical harmonics of 2x - 1, as polynomials: the direction is not normalised.
struct SphericalHarmonics<let degree : int> : IFixed<3, degree * degree>
{
    /// The factor of degree l and order m >= 0, at l (l + 1) / 2 + m.
    float norms[degree * (degree + 1) / 2];

    [Differentiable, NoDiffThis]
    float[degree * degree] values(float x[3], int step)
    {
        let p = 2 * float3(x[0], x[1], x[2]) - 1;
        float y[degree * degree] = {};
        float2 azimuth = float2(1, 0); // (p.x + i p.y)^m
        float diagonal = 1;            // the Legendre function at l = m
        [ForceUnroll]
        for (int m = 0; m < degree; ++m)
        {
            float legendre = diagonal, lower = 0;
            [ForceUnroll]
            for (int l = 0; l < degree; ++l)
            {
                if (l < m)
                    continue;
                let polar = legendre * norms[l * (l + 1) / 2 + m];
                y[l * l + l - m] = polar * azimuth.y;
                y[l * l + l + m] = polar * azimuth.x;
                let higher = (float(2 * l + 1) * p.z * legendre - float(l + m) * lower) /
                             float(l + 1 - m);
                lower = legendre;
                legendre = higher;
            }
            azimuth = azimuth * p.x + float2(-azimuth.y, azimuth.x) * p.y;
            diagonal *= float(-2 * m - 1);
        }
        return y;
    }
}
