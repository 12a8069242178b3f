/// The simplex around a point of the plane whose M coordinates sum to zero.
struct Simplex<let M : int>
{
    float origin[M]; ///< vertex 0
    int ranks[M];    ///< the place of each axis's distance from it, in descending order
    uint hash;       ///< of vertex 0

    static const uint radix = 2531011;

    __init(float elevated[M])
    {
        float remainders[M] = {};
        uint multiples[M] = {};
        uint total = 0;
        origin = {};
        [ForceUnroll]
        for (int j = 0; j < M; ++j)
        {
            let below = floor(elevated[j] * (1.0 / M));
            let multiple = below + (elevated[j] - below * M > M / 2.0 ? 1 : 0);
            origin[j] = multiple * M;
            remainders[j] = elevated[j] - origin[j];
            multiples[j] = wrap_to_index(multiple);
            total += multiples[j];
        }

        // The total is smaller than M unless float32 has lost the point.
        let excess = clamp(int(total), 1 - M, M - 1);
        ranks = {};
        hash = 0;
        for (int j = 0; j < M; ++j)
        {
            int rank = excess;
            [ForceUnroll]
            for (int i = 0; i < M; ++i)
                rank += int(i < j ? remainders[i] >= remainders[j] : remainders[i] > remainders[j]);

            // Move vertex 0 onto the plane.
            let move = int(rank < 0) - int(rank >= M);
            ranks[j] = rank + move * M;
            origin[j] += move * M;
            if (j < M - 1)
                hash = (hash + (multiples[j] + move) * M) * radix;
        }
    }

    /// Vertex k is vertex 0 plus k on every axis, less M on the k axes of the highest ranks.
    uint[M] rows(uint n_rows)
    {
        uint found[M] = {};
        for (int vertex = 0; vertex < M; ++vertex)
        {
            uint step = 0;
            [ForceUnroll]
            for (int j = 0; j < M - 1; ++j)
                step = (step + vertex - (ranks[j] >= M - vertex ? M : 0)) * radix;
            found[vertex] = (hash + step) & (n_rows - 1);
        }
        return found;
    }

    /// The distance from vertex 0, over M, along the axis of this rank. Indexing by rank would put
    /// the arrays in memory.
    [Differentiable, NoDiffThis]
    float remainder(float elevated[M], int rank)
    {
        float sum = 0;
        [ForceUnroll]
        for (int j = 0; j < M; ++j)
            sum += (elevated[j] - origin[j]) * (ranks[j] == rank ? 1.0 / M : 0);
        return sum;
    }
}

/// A level of the permutohedral lattice of Adams, Baek and Davis (2010), hashed as by Rosu and
/// Behnke (2023). Inputs from `n_gradient_dims` on get zero derivatives.
struct Permuto<let D : int, let n_gradient_dims : int> : ILevel<D, D + 1>
{
    uint n_rows; ///< a power of two
    float scales[D];
    float shifts[D];

    [Differentiable, NoDiffThis]
    float[D + 1] weights(float x[D], out uint rows[D + 1])
    {
        float elevated[D + 1] = {};
        [ForceUnroll]
        for (int k = D - 1; k >= 0; --k)
        {
            let c = ((k < n_gradient_dims ? x[k] : detach(x[k])) + shifts[k]) * scales[k];
            elevated[k] = elevated[k + 1] + c;
            elevated[k + 1] -= (k + 1) * c;
        }

        let simplex = no_diff Simplex<D + 1>(elevated);
        rows = simplex.rows(n_rows);
        float differences[D + 1] = {};
        float previous = simplex.remainder(elevated, 0) - 1;
        [ForceUnroll]
        for (int vertex = 0; vertex <= D; ++vertex)
        {
            let remainder = simplex.remainder(elevated, D - vertex);
            differences[vertex] = remainder - previous;
            previous = remainder;
        }
        return differences;
    }
}
