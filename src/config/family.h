// A family is a set of otypes that fit the same place: encodings, networks or convolutions.
#pragma once

#include <vector>

#include "config/numbers.h"

namespace tinyenc::config {

struct Otype {
  Choice choice;
  const char* about;
  bool has_levels = false;
};

struct Family {
  const char* name;
  std::vector<Otype> otypes;
  const char* default_otype;
  /// Reads a whole object, from its otype to the keys that are left over.
  void (*read)(Reader& reader);

  Field otype_field() const;
};

const Family& encoding_family();
const Family& network_family();
const Family& convolution_family();

/// In the order of `Activation`.
std::vector<Choice> activations();

}  // namespace tinyenc::config
