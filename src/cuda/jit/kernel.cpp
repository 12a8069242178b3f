#include "cuda/jit/kernel.h"

#include <array>
#include <bit>

namespace tinyenc::cuda {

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
  text += "  using Leaves = List<";
  for (const Leaf& leaf : leaves) {
    text += std::string(&leaf == leaves.data() ? "" : ", ") + "Leaf<math::" + name_of(leaf.math);
    for (const auto value :
         {leaf.first_input, leaf.first_output, leaf.n_groups, leaf.n_steps, leaf.step_width}) {
      text.append(", ").append(to_string(value));
    }
    for (const std::uint32_t word : leaf.settings)
      text.append(", ").append(to_string(word)).append("u");
    text += ">";
  }
  text += ">;\n};\nextern \"C\" __global__ void __launch_bounds__(Constants::block_size";
  if (resident_blocks > 0) text.append(", ").append(to_string(resident_blocks));
  text += ") " + name() + "(\n    const __grid_constant__ decltype(argument_of(";
  text += std::string(entry) + "<Constants>)) arguments) {\n  ";
  return text + entry + "<Constants>(arguments);\n}\n";
}

}  // namespace tinyenc::cuda
