// The activations of a network's layers.
#pragma once

namespace tinyenc {

/// The function that a layer applies to each of its outputs. The names are those of a config.
enum class Activation {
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
};

}  // namespace tinyenc
