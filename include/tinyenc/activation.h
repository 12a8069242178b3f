#pragma once

namespace tinyenc {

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
