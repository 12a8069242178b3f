struct Identity : IFixed<1, 1>
{
    float scale;
    float offset;

    [Differentiable, NoDiffThis]
    float[1] values(float x[1], int step)
    {
        return { x[0] * scale + offset };
    }
}
