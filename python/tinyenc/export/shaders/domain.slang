enum Outside { Extend, Clamp, Contract, ContractCube }

[Differentiable]
float[count] picked<let count : int, let N : int>(float values[N], int columns[count])
{
    float part[count] = {};
    [ForceUnroll]
    for (int i = 0; i < count; ++i)
        part[i] = values[columns[i]];
    return part;
}

/// A Domain's box, which acts on those of N inputs that have a bit in `acts_on`. A corner far from
/// 0 takes two float32 numbers: `start`, and `rest` in units of the extent.
struct Box<let N : int, let outside : Outside>
{
    uint acts_on;
    float start[N];
    float rest[N];
    float extent[N];

    [Differentiable, NoDiffThis]
    float[N] map(float x[N])
    {
        float u[N] = {};
        [ForceUnroll]
        for (int k = 0; k < N; ++k)
            u[k] = (x[k] - start[k]) / extent[k] - rest[k];
        if (outside == Outside.Contract || outside == Outside.ContractCube)
            u = contracted(u);
        [ForceUnroll]
        for (int k = 0; k < N; ++k)
        {
            if (outside == Outside.Clamp)
                u[k] = clamp_to_unit(u[k]);
            u[k] = select(bool(acts_on >> k & 1), u[k], x[k]);
        }
        return u;
    }

    /// The contraction of Barron et al. (2022).
    [Differentiable, NoDiffThis]
    float[N] contracted(float u[N])
    {
        float v[N] = {};
        float length = 1;
        [ForceUnroll]
        for (int k = 0; k < N; ++k)
        {
            v[k] = select(bool(acts_on >> k & 1), 2 * u[k] - 1, 0);
            length = select(abs(v[k]) > length, abs(v[k]), length);
        }
        if (outside == Outside.Contract)
        {
            // In units of the largest coordinate, the squares of a distant point do not overflow.
            let unit = detach(length);
            float squares = 0;
            [ForceUnroll]
            for (int k = 0; k < N; ++k)
                squares += (v[k] / unit) * (v[k] / unit);
            length = sqrt(select(squares * unit * unit < 1, 1, squares)) * unit;
        }
        let inverse = 1 / length;
        [ForceUnroll]
        for (int k = 0; k < N; ++k)
            v[k] = v[k] * ((2 - inverse) * inverse * 0.25) + 0.5;
        return v;
    }
}
