// The kernels of a streamed network: one forward, one backward, and one for the matrices'
// gradients.
#include <algorithm>

#include "core/integers.h"
#include "cuda/launch/network_pass.h"

namespace tinyenc::cuda {
namespace {

/// The backward pass takes the batch in slices whose layers' gradients fill one to two times this.
constexpr std::int64_t slice_bytes = 300 << 20;

/// The weights of a pass, product by product in the order in which the kernel takes them.
class WeightStream {
 public:
  std::vector<PackedWeights> products;
  int n_chunks = 0;

  WeightStream(const StreamedShape& shape, DType dtype)
      : shape_(shape), step_terms_(step_bytes / int(size_of(dtype))) {}

  void add_forward(const Layer& layer, bool is_last) {
    PackedWeights weights = {};
    weights.n_columns = int(layer.width);
    weights.n_first_terms = int(layer.n_from_previous);
    weights.n_later_terms = int(layer.n_from_encoding);
    weights.matrix_offset = int(layer.matrix_offset);
    weights.column_stride = int(layer.n_inputs);
    weights.term_stride = 1;
    weights.bias_offset = layer.bias_offset ? int(*layer.bias_offset) : -1;
    is_last ? add_end(weights) : add_hidden(weights);
  }

  void add_backward(const Layer& layer, bool wants_dfeatures) {
    const auto transposed = [&](std::int64_t first, std::int64_t count) {
      PackedWeights weights = {};
      weights.n_columns = int(count);
      weights.n_first_terms = int(layer.width);
      weights.matrix_offset = int(layer.matrix_offset + first);
      weights.column_stride = 1;
      weights.term_stride = int(layer.n_inputs);
      weights.bias_offset = -1;
      return weights;
    };
    if (wants_dfeatures && layer.n_from_encoding > 0)
      add_end(transposed(layer.n_from_previous, layer.n_from_encoding));
    if (layer.n_from_previous > 0) add_hidden(transposed(0, layer.n_from_previous));
  }

 private:
  void add_end(const PackedWeights& weights) { add(weights, shape_.end, 1, 4); }

  void add_hidden(PackedWeights weights) {
    for (int pass = 0; pass < shape_.n_passes; ++pass) {
      add(weights, shape_.hidden, shape_.n_groups, step_terms_ / 4);
      weights.n_columns -= shape_.pass_width();
      weights.matrix_offset += shape_.pass_width() * weights.column_stride;
      if (weights.bias_offset >= 0) weights.bias_offset += shape_.pass_width();
    }
  }

  void add(PackedWeights weights, ChunkShape shape, int n_groups, int lane_columns) {
    const std::int64_t n_steps = divide_up(weights.n_first_terms, step_terms_) +
                                 divide_up(weights.n_later_terms, step_terms_);
    weights.first_chunk = n_chunks;
    weights.n_chunks = n_groups * int(divide_up(n_steps, shape.n_steps));
    weights.n_groups = n_groups;
    weights.shape = shape;
    weights.lane_columns = lane_columns;
    products.push_back(weights);
    n_chunks += weights.n_chunks;
  }

  const StreamedShape& shape_;
  const int step_terms_;
};

}  // namespace

void NetworkPass::run_streamed() {
  if (!job_.is_backward() || !job_.kept.data) streamed_forward();
  if (job_.is_backward()) streamed_backward();
}

StreamedArguments NetworkPass::streamed_arguments(bool is_backward) {
  const StreamedShape& shape = is_backward ? stages_.streamed->backward : stages_.streamed->forward;
  const int n_layers = network_.n_layers();
  StreamedArguments arguments{common_arguments()};
  WeightStream stream(shape, job_.dtype);
  for (int l = 0; l < n_layers; ++l) {
    const Layer& layer = network_.layers[l];
    arguments.layers[l] = {int(layer.n_from_previous), int(layer.n_from_encoding), int(layer.width),
                           stages_.columns[l].output, stages_.columns[l].slopes};
    is_backward ? stream.add_backward(network_.layers[n_layers - 1 - l], job_.dfeatures.value.data)
                : stream.add_forward(layer, l + 1 == n_layers);
  }
  PackArguments pack{job_.params, scratch_.take(stream.n_chunks * shape.chunk_bytes), {}};
  arguments.chunks = pack.chunks;
  arguments.n_chunks = stream.n_chunks;
  arguments.n_layers = n_layers;
  if (scratch_.is_measuring()) return arguments;

  const Kernel kernel{"weight_stream.cuh",
                      "pack_weights",
                      1024,
                      {{"network_type", job_.dtype},
                       {"params_type", job_.params_dtype},
                       {"weight_words", shape.weight_bytes / 16},
                       {"chunk_words", shape.chunk_bytes / 16}}};
  for (std::span<const PackedWeights> rest = stream.products; !rest.empty();) {
    const auto own = rest.first(std::min<std::size_t>(rest.size(), PackArguments::capacity));
    std::ranges::copy(own, pack.products);
    const int most_chunks = std::ranges::max(own, {}, &PackedWeights::n_chunks).n_chunks;
    launcher_.launch(kernel, {{unsigned(most_chunks), unsigned(own.size()), 1}}, &pack);
    rest = rest.subspan(own.size());
  }
  return arguments;
}

void NetworkPass::launch_streamed(bool is_backward, std::vector<Kernel::Constant> constants,
                                  const StreamedArguments& arguments) {
  if (scratch_.is_measuring()) return;
  const StreamedShape& shape = is_backward ? stages_.streamed->backward : stages_.streamed->forward;
  Kernel kernel{is_backward ? "streamed_backward.cuh" : "streamed_forward.cuh",
                is_backward ? "streamed_backward" : "streamed_forward", 128 * shape.n_teams,
                common_constants(!job_.is_backward())};
  kernel.constants.insert(kernel.constants.end(), constants.begin(), constants.end());
  kernel.constants.insert(kernel.constants.end(),
                          {{"directed", job_.is_directed()},
                           {"adds_biases", shape.chunk_bytes > shape.weight_bytes},
                           {"n_teams", shape.n_teams},
                           {"n_slots", shape.n_slots},
                           {"n_passes", shape.n_passes},
                           {"n_groups", shape.n_groups},
                           {"group_columns", shape.hidden.n_columns},
                           {"group_steps", shape.hidden.n_steps},
                           {"end_columns", shape.end.n_columns},
                           {"end_steps", shape.end.n_steps},
                           {"weight_words", shape.weight_bytes / 16},
                           {"chunk_words", shape.chunk_bytes / 16},

                           {"n_held_steps", shape.n_held_steps},
                           {"sign_bytes", shape.sign_bytes},
                           {"n_sign_layers", shape.n_sign_layers}});
  kernel.add_activation(network_.layers.front());
  if (!is_backward) kernel.add_activation(network_.layers.back());
  if (job_.fused.plan) {
    for (const FixedLeaf& leaf : job_.fused.plan->fixed) kernel.add_leaf(leaf, leaf.first_output);
  }
  kernel.resident_blocks = 1;
  const std::int64_t n_blocks =
      std::min<std::int64_t>(divide_up(arguments.n_points * (1 + job_.is_directed()), team_rows),
                             limits_.n_multiprocessors);
  launcher_.launch(kernel, {{unsigned(n_blocks), 1, 1}, unsigned(shape.shared_bytes)}, &arguments);
}

void NetworkPass::streamed_forward() {
  const Scratch::Scope scope(scratch_);
  StreamedArguments arguments = streamed_arguments(false);
  set_pair(arguments.features, features_);
  set_pair(arguments.kept, kept_);
  arguments.x = matrix_of(job_.fused.operands.x);
  launch_streamed(false,
                  {{"keeps", stages_.kept_width > 0},
                   {"encodes", job_.fused.plan != nullptr},
                   {"dense_inputs", 0}},
                  arguments);
}

void NetworkPass::streamed_backward() {
  const int last = network_.n_layers() - 1;
  const Pair last_gradient = last_layer_gradient();
  StreamedArguments arguments = streamed_arguments(true);
  const std::int64_t width = job_.gradient ? stages_.columns[0].slopes : 0;
  const std::int64_t n_bytes =
      job_.n_points * (1 + job_.is_directed()) * width * size_of(job_.dtype);
  const std::int64_t n_slices = std::max<std::int64_t>(1, n_bytes / slice_bytes);
  const std::int64_t size = divide_up(job_.n_points, n_slices);
  const auto take = [&] { return scratch_.take(job_.dtype, size, width); };
  const Pair gradients{take(), job_.is_directed() ? take() : View{}};
  set_pair(arguments.input_gradient, gradients);

  for (std::int64_t first = 0; first < job_.n_points; first += size) {
    const std::int64_t count = arguments.n_points = std::min(size, job_.n_points - first);
    set_pair(arguments.kept, rows(kept_, first, count));
    set_pair(arguments.output_gradient, rows(last_gradient, first, count));
    set_pair(arguments.dfeatures,
             rows({job_.dfeatures.value, job_.dfeatures.tangent}, first, count));
    launch_streamed(true,
                    {{"wants_gradient", job_.gradient != nullptr},
                     {"wants_dfeatures", job_.dfeatures.value.data != nullptr}},
                    arguments);
    if (!job_.gradient) continue;
    std::vector<Pair> of_layers;
    for (int l = 0; l < last; ++l) {
      const Pair own = columns(gradients, stages_.columns[l].output, network_.layers[l].width);
      of_layers.push_back(rows(own, 0, count));
    }
    of_layers.push_back(rows(last_gradient, first, count));
    // Tensor cores bound a gradient in float32, where a thin matrix would waste most of its tile.
    const auto is_apart = [&](int l) { return job_.dtype == DType::Float32 && !is_large(l); };
    const int begin = is_apart(0), end = last + !is_apart(last);
    if (begin < end)
      matrix_gradients(begin, std::span(of_layers).subspan(begin, end - begin), first);
    for (const int l : {0, last}) {
      if (is_apart(l)) matrix_gradient(l, of_layers[l], first);
    }
  }
}

}  // namespace tinyenc::cuda
