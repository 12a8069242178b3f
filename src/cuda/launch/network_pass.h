#pragma once

#include "cuda/cuda_backend.h"
#include "cuda/jit/kernel.h"
#include "cuda/launch/network_stages.h"

namespace tinyenc::cuda {

/// Runs a network's job as a kernel or a few for each stage. The order of the stages is in
/// network_launches.cpp, and their kernels are in the other files of launches.
class NetworkPass {
 public:
  using Pair = WithTangent<ConstView>;

  NetworkPass(const NetworkJob& job, Launcher& launcher, bool deterministic, Scratch& scratch);

  /// Whether the stages that read the features can evaluate the job's encoding themselves.
  bool has_room_for_encoding() const;
  /// Whether the kernel that ends the network can take the job's loss itself.
  bool can_take_loss() const;
  void run();

 private:
  /// Collects the gradient of a run of layers. In the deterministic mode each of `n_parts` blocks
  /// adds to a part of its own, and `finish` sums the parts in order.
  class GradientParts {
   public:
    GradientParts(NetworkPass& pass, View matrices, View biases, std::int64_t n_parts);
    GradientTarget target() const;
    void finish() const;

   private:
    NetworkPass& pass_;
    View matrices_, biases_, parts_ = {};
  };

  void scale_tangents();
  void store_output_units();
  void forward(Stage stage);
  void backward(Stage stage, const Pair& output_gradient, const Pair& input_gradient);

  std::optional<FusedShape> shape_of(Stage stage, bool is_backward) const;
  Kernel fused_kernel(const char* header, const char* entry, Stage stage,
                      const FusedShape& shape) const;
  FusedArguments fused_arguments(Stage stage) const;
  std::int64_t n_fused_blocks(const FusedShape& shape) const;
  void fused_forward(Stage stage, const FusedShape& shape);
  void fused_backward(Stage stage, const FusedShape& shape, const Pair& output_gradient,
                      const Pair& input_gradient);

  void run_streamed();
  void streamed_forward();
  void streamed_backward();
  /// Packs the weights of a pass, and gives the arguments that its launches share.
  StreamedArguments streamed_arguments(bool is_backward);
  void launch_streamed(bool is_backward, std::vector<Kernel::Constant> constants,
                       const StreamedArguments& arguments);
  /// Adds to the gradients of the layers from `begin` on, given the gradient before each one's
  /// activation at the points from `first_point` on. Only Hopper has this kernel.
  void matrix_gradients(int begin, std::span<const Pair> output_gradients,
                        std::int64_t first_point);

  void layer_forward(int l);
  void layer_backward(int l, Pair output_gradient, const Pair& input_gradient);
  Pair last_layer_gradient();
  /// Adds to the gradient of layer l's matrix and of its bias.
  void matrix_gradient(int l, const Pair& output_gradient, std::int64_t first_point = 0);
  /// Whether layer l's matrix fills enough of a tile of `matrix_gradients`.
  bool is_large(int l) const;
  /// Launches `entry` of layer_products.cuh for each tile of the product of `input` and `factor`,
  /// with the activation of `activated`.
  void launch_product(const char* entry, const Layer& activated, ProductArguments arguments,
                      const Pair& input, const Pair& factor, bool ends_network,
                      bool adds_dfeatures = false);
  /// The arguments by which a product reads layer l's input and its bias.
  ProductArguments product_arguments(int l) const;
  /// Layer l's matrix in the network's type, with its columns where `padded_inputs` has them.
  Pair packed(int l);
  /// The transpose of `count` of its columns.
  Pair packed_transpose(int l, std::int64_t first, std::int64_t count);

  /// A copy in the network's type, whose rows are padded with zeros to a multiple of 16.
  View converted(ConstView from, bool is_tangent);
  void convert(ConstView from, View to, bool is_tangent);
  void launch_helper(const char* entry, ConstView from, View to, unsigned* largest_tangent);
  void clear(void* memory, std::size_t n_bytes);

  NetworkArguments common_arguments() const;
  /// The constants of `NetworkEnds`. Only a kernel that `ends_network` touches y and dy.
  std::vector<Kernel::Constant> common_constants(bool ends_network) const;
  Pair take_pair(std::int64_t width);
  Pair kept_at(int column, std::int64_t width) const;
  /// What layer l reads first: the previous layer's output, or else the features.
  Pair input_of(int l) const;
  /// Whether layer l or a later one reads the encoding.
  bool reads_features_from(int l) const {
    return network_.n_feature_readers(l, network_.n_layers()) > 0;
  }
  bool is_last(Stage stage) const { return stage.end == network_.n_layers(); }

  const NetworkJob& job_;
  const Network& network_;
  Launcher& launcher_;
  const DeviceLimits limits_;
  const bool deterministic_;
  Scratch& scratch_;
  const NetworkStages stages_;
  Pair features_ = {}, kept_ = {};
  unsigned* largest_tangent_ = nullptr;
  Matrix output_units_ = {};
};

inline NetworkPass::Pair rows(const NetworkPass::Pair& pair, std::int64_t first,
                              std::int64_t count) {
  return {rows(pair.value, first, count), rows(pair.tangent, first, count)};
}

inline NetworkPass::Pair columns(const NetworkPass::Pair& pair, std::int64_t first,
                                 std::int64_t count) {
  return {columns(pair.value, first, count), columns(pair.tangent, first, count)};
}

inline void set_pair(Matrix (&matrices)[2], const NetworkPass::Pair& pair) {
  matrices[0] = matrix_of(pair.value);
  matrices[1] = matrix_of(pair.tangent);
}

}  // namespace tinyenc::cuda
