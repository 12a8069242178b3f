#include "cuda/jit/kernel.h"

#include <array>
#include <bit>
#include <charconv>

namespace tinyenc::cuda {
namespace {

std::string listed(const PackedStructs& words) {
  std::string text;
  for (const std::uint32_t word : words) {
    text.append(text.empty() ? "" : ", ").append(std::to_string(word)).append("u");
  }
  return text;
}

/// Declares a struct that gives the address of the values, which lie in the kernel's own module.
std::string coefficients_struct(const std::string& name, std::span<const float> values) {
  std::string text = "  struct " + name + " {\n    static TINYENC_FN const float* values() {\n";
  text += "      static const float at[] = {";
  for (const float value : values) {
    char digits[32];
    const auto end = std::to_chars(digits, std::end(digits), value, std::chars_format::scientific);
    text.append(digits, end.ptr).append("f, ");
  }
  return text + "};\n      return at;\n    }\n  };\n";
}

}  // namespace

std::string Kernel::name() const {
  std::string text = std::string("tinyenc_") + entry;
  if (!leaves.empty()) text.append("_").append(name_of(leaves.front().math));
  return text;
}

std::string Kernel::key() const {
  std::string bytes;
  bytes.reserve(768);
  const auto add = [&](std::int64_t value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  bytes.append(entry).push_back('\0');
  add(block_size);
  add(resident_blocks);
  add(layers.size());
  bytes.append(reinterpret_cast<const char*>(layers.data()), layers.size() * sizeof(FusedLayer));
  for (const auto& [kind, constant] : activations) {
    add(kind);
    add(std::bit_cast<std::int64_t>(constant));
  }
  for (const Constant& constant : constants) add(constant.value);
  for (const Leaf& leaf : leaves) {
    for (auto value :
         {static_cast<std::int64_t>(leaf.math), leaf.first_input, leaf.first_output, leaf.n_groups})
      add(value);
    for (const std::uint32_t word : leaf.settings) add(word);
    add(leaf.input_map.size());
    for (const auto part :
         {std::as_bytes(std::span(leaf.input_map)), std::as_bytes(leaf.coefficients)}) {
      if (!part.empty()) bytes.append(reinterpret_cast<const char*>(part.data()), part.size());
    }
  }
  return bytes;
}

std::string Kernel::source() const {
  using std::to_string;
  std::string text = std::string("#include \"cuda/kernels/") + header + "\"\n";
  text += "using namespace tinyenc;\nusing namespace tinyenc::cuda;\nstruct Constants {\n";
  text += "  static constexpr int block_size = " + to_string(block_size) + ";\n";
  for (const auto& [constant, value] : constants) {
    text += std::string("  static constexpr int ") + constant + " = " + to_string(value) + ";\n";
  }
  if (!layers.empty()) {
    text += "  static constexpr FusedLayer layers[] = {";
    for (const FusedLayer& layer : layers) {
      text += "{";
      for (const int value : std::bit_cast<std::array<int, sizeof layer / sizeof(int)>>(layer)) {
        text.append(to_string(value)).append(", ");
      }
      text += "}, ";
    }
    text += "};\n";
  }
  if (!activations.empty()) {
    text += "  template <int i>\n  using Activations = typename Choose<i";
    for (const auto& [kind, constant] : activations) {
      text += ", math::KnownActivation<Activation(" + to_string(kind) + "), " +
              to_string(std::bit_cast<std::uint64_t>(constant)) + "ull>";
    }
    text += ">::Type;\n";
  }
  std::string list;
  for (const Leaf& leaf : leaves) {
    std::string coefficients = "NoCoefficients";
    if (!leaf.coefficients.empty()) {
      coefficients = "Coefficients" + to_string(&leaf - leaves.data());
      text += coefficients_struct(coefficients, leaf.coefficients);
    }
    const std::string map = leaf.input_map.empty()
                                ? "math::NoInputMap"
                                : "math::ConstantInputMap<" + listed(leaf.input_map) + ">";
    list.append(list.empty() ? "" : ", ").append("Leaf<math::").append(name_of(leaf.math));
    list.append(", ").append(map).append(", ").append(coefficients);
    for (const auto value : {leaf.first_input, leaf.first_output, leaf.n_groups, leaf.group_inputs,
                             leaf.n_steps, leaf.step_width}) {
      list.append(", ").append(to_string(value));
    }
    list.append(", ").append(listed(leaf.settings)).append(">");
  }
  text += "  using Leaves = List<" + list;
  text += ">;\n};\nextern \"C\" __global__ void __launch_bounds__(Constants::block_size";
  if (resident_blocks > 0) text.append(", ").append(to_string(resident_blocks));
  text += ") " + name() + "(\n    const __grid_constant__ decltype(argument_of(";
  text += std::string(entry) + "<Constants>)) arguments) {\n  ";
  text += "wait_for_earlier_kernels();\n  ";
  return text + entry + "<Constants>(arguments);\n}\n";
}

}  // namespace tinyenc::cuda
