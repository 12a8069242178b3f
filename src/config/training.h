// Reads the "loss" and "optimizer" sections of a config.
#pragma once

#include "config/family.h"
#include "core/optimizer_stack.h"
#include "tinyenc/math/loss.h"

namespace tinyenc::config {

const Family& loss_family();
const Family& optimizer_family();

math::LossKind read_loss(Reader& reader);
OptimizerStack read_optimizer(Reader& reader);

/// Reads the fields of Adam, SGD or Novograd.
void read_rule(Reader& reader, OptimizerNode& node);
/// Reads the fields of an optimizer that wraps another, except for "nested".
void read_wrapper(Reader& reader, OptimizerNode& node);

/// A canonical config with the keys of `changes` replaced, also in "nested".
Value with_changes(const Value& config, const Value& changes);

}  // namespace tinyenc::config
