// The activations of a network's layers.
#pragma once

// Every activation, once. One that has a constant also gives the constant's key and its default.
#define TINYENC_ACTIVATIONS(X) \
  X(None, nullptr, 0)          \
  X(ReLU, nullptr, 0)          \
  X(LeakyReLU, "slope", 0.01)  \
  X(Exponential, nullptr, 0)   \
  X(Sine, "frequency", 1)      \
  X(Sigmoid, nullptr, 0)       \
  X(Tanh, nullptr, 0)          \
  X(SiLU, nullptr, 0)          \
  X(Softplus, "beta", 10)      \
  X(Squareplus, nullptr, 0)

#define TINYENC_ACTIVATION_NAME(Name, key, fallback) Name,

namespace tinyenc {

/// The function that a layer applies to each of its outputs. It has a member for each name that a
/// config's "activation" takes, such as `Activation::ReLU`.
enum class Activation { TINYENC_ACTIVATIONS(TINYENC_ACTIVATION_NAME) };

}  // namespace tinyenc
