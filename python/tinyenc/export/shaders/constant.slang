/// Padding.
struct Constant<let W : int>
{
    float value;

    float[W] values()
    {
        float y[W] = {};
        for (int i = 0; i < W; ++i)
            y[i] = value;
        return y;
    }
}
