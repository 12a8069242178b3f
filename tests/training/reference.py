"""The optimizers in float64, each as its own plain loop. It shares no code with the core."""

import numpy as np


def create(config, w, matrices):
    """`config` is canonical, `w` is changed in place, and `matrices` has their sizes."""
    return globals()[config["otype"]](config, w, matrices)


class Base:
    def __init__(self, config, w, matrices):
        self.config = {
            key: float(np.float32(value)) if isinstance(value, float) else value
            for key, value in config.items()
        }
        self.w, self.matrices, self.t = w, matrices, 0
        self.m, self.v, self.k = (np.zeros_like(w) for _ in range(3))
        self.own = w.copy()
        self.history = []
        if isinstance(config.get("nested"), dict):
            self.nested = create(config["nested"], w, matrices)

    def step(self, g, factor=1.0):
        self.t += 1
        self.update(g, factor, **self.config)

    def inference(self):
        return self.nested.inference() if hasattr(self, "nested") else self.w

    def decayed(self, rate):
        shrunk = (1 - rate * self.config["relative_decay"]) * self.w
        return shrunk - rate * self.config["absolute_decay"] * np.where(self.w < 0, -1, 1)


class Adam(Base):
    """With the default flags and no clipping. The recorded results cover the others."""

    def update(self, g, factor, learning_rate, beta1, beta2, epsilon, l2_reg, **_):
        is_matrix = np.arange(len(g)) < sum(self.matrices)
        on = is_matrix | (g != 0)
        g = g + l2_reg * is_matrix * self.w
        self.m[on] = (beta1 * self.m + (1 - beta1) * g)[on]
        self.v[on] = (beta2 * self.v + (1 - beta2) * g**2)[on]
        self.k[on] += 1
        k = np.maximum(self.k, 1)
        rate = learning_rate * factor * np.sqrt(1 - beta2**k) / (1 - beta1**k)
        self.w[on] = (self.decayed(rate) - rate / (np.sqrt(self.v) + epsilon) * self.m)[on]


class SGD(Base):
    def update(self, g, factor, learning_rate, l2_reg, **_):
        self.w -= learning_rate * factor * (g + l2_reg * self.w)


class Novograd(Base):
    def update(self, g, factor, learning_rate, beta1, beta2, epsilon, **_):
        if self.t == 1:
            beta1 = beta2 = 0
        for group in np.split(np.arange(len(g)), np.cumsum(self.matrices, dtype=int)):
            self.v[group] = beta2 * self.v[group] + (1 - beta2) * np.sum(g[group] ** 2)
        self.m = beta1 * self.m + (1 - beta1) * g / (np.sqrt(self.v) + epsilon)
        self.w[:] = self.decayed(learning_rate * factor) - learning_rate * factor * self.m


class ExponentialDecay(Base):
    def update(self, g, factor, decay_base, decay_start, decay_interval, decay_end, **_):
        n = max(0, 1 + (min(self.t - 1, decay_end) - decay_start) // decay_interval)
        self.nested.step(g, factor * decay_base**n)


class Batched(Base):
    def update(self, g, factor, batch_size_multiplier, **_):
        self.history.append(g)
        if len(self.history) == batch_size_multiplier:
            self.nested.step(np.mean(self.history, 0), factor)
            self.history = []


class WithOwnInference(Base):
    def inference(self):
        return self.own


class EMA(WithOwnInference):
    def update(self, g, factor, decay, **_):
        self.nested.step(g, factor)
        self.history.append(self.nested.inference().copy())
        self.own = np.average(self.history, 0, decay ** np.arange(self.t)[::-1])


class Average(WithOwnInference):
    def update(self, g, factor, n_samples, **_):
        self.nested.step(g, factor)
        self.history.append(self.w.copy())
        self.own = np.mean(self.history[-n_samples:], 0)


class Lookahead(WithOwnInference):
    def update(self, g, factor, alpha, n_steps, **_):
        if (self.t - 1) % n_steps == 0:
            self.own = (1 - alpha) * self.own + alpha * self.w
            self.w[:] = self.own
        self.nested.step(g, factor)


class Composite(Base):
    def __init__(self, config, w, matrices):
        super().__init__(config, w, matrices)
        self.entries, begin, ends = [], 0, np.cumsum(matrices)
        for entry in config["nested"]:
            part = slice(begin, begin + entry["n_params_to_optimize"])
            inside = [n for n, end in zip(matrices, ends, strict=True) if begin < end <= part.stop]
            self.entries.append((part, create(entry, w[part], inside)))
            begin = part.stop

    def update(self, g, factor, **_):
        for part, entry in self.entries:
            entry.step(g[part], factor)

    def inference(self):
        result = self.w.copy()
        for part, entry in self.entries:
            result[part] = entry.inference()
        return result
