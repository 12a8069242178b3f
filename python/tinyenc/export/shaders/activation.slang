enum Activation
{
    None,
    ReLU,
    LeakyReLU,
    Exponential,
    Sine,
    Sigmoid,
    Tanh,
    SiLU,
    Softplus,
    Squareplus,
}

/// 1 / (1 + exp(-z)) and 1 minus that, in a form that neither overflows nor cancels.
float2 logistic(float z)
{
    let decay = exp(-abs(z));
    let parts = float2(1, decay) / (1 + decay);
    return z < 0 ? parts.yx : parts;
}

/// The value and the slope. At a kink the slope is that on the left.
float2 activate(Activation kind, float constant, float z)
{
    switch (kind)
    {
    case Activation.ReLU:
        return z <= 0 ? float2(0, 0) : float2(z, 1);
    case Activation.LeakyReLU:
        return float2(z, 1) * (z <= 0 ? constant : 1);
    case Activation.Exponential:
        return float2(exp(z));
    case Activation.Sine:
        return sincos_pi(z * (constant * 0.318309886)) * float2(1, constant);
    case Activation.Sigmoid:
    {
        let s = logistic(z);
        return float2(s.x, s.x * s.y);
    }
    case Activation.Tanh:
    {
        // Some GPUs' own `tanh` overflows. Near 0 the difference would cancel, and the series does not.
        let s = logistic(2 * z);
        let series = z * (1 + z * z * (-1.0 / 3 + z * z * (2.0 / 15)));
        return float2(abs(z) < 0.1 ? series : s.x - s.y, 4 * s.x * s.y);
    }
    case Activation.SiLU:
    {
        let s = logistic(z);
        return float2(z * s.x, s.x + z * s.x * s.y);
    }
    case Activation.Softplus:
    {
        let decay = exp(-abs(constant * z));
        let tail = decay < 0x1p-7 ? decay * (1 - decay / 2) : log(1 + decay);
        return float2((z < 0 ? 0 : z) + (1 / constant) * tail, logistic(constant * z).x);
    }
    case Activation.Squareplus:
    {
        let size = min(abs(z) / 2, 1e18);
        let root = sqrt(size * size + 0.01);
        let excess = 0.01 / (root + size);
        let left_slope = excess / (2 * root);
        return z < 0 ? float2(excess, left_slope) : float2(z + excess, 1 - left_slope);
    }
    default:
        return float2(z, 1);
    }
}
