// A network on the CPU. A block of points goes through all the layers, forward and then backward,
// while it is in the cache.
#include <atomic>
#include <utility>

#include "core/integers.h"
#include "cpu/cpu_training.h"
#include "cpu/fused_encoding.h"
#include "cpu/thread_pool.h"

namespace tinyenc::cpu {
namespace {

using Block = WithTangent<View>;

/// Whether the forward call keeps a layer's output on the tape for the backward call. In a layer of
/// 128 by 128 or more, reading it back is cheaper than computing it again, unless the activation is
/// curved and its slopes would have to be kept too.
bool is_kept(const Network& network, int l) {
  const Layer& layer = network.layers[l];
  return l + 1 < network.n_layers() && layer.n_inputs >= 128 && layer.n_outputs >= 128 &&
         !math::is_curved(layer.activation);
}

/// Rows that are an odd number of cache lines apart do not push each other out of the cache.
View take_rows(Scratch& scratch, DType dtype, std::int64_t n_rows, std::int64_t width) {
  return columns(scratch.take(dtype, n_rows, round_up(width, 16) | 16), 0, width);
}

void fill_with_zeros(View view) {
  if (view.data) std::memset(view.data, 0, view.n_points * view.point_stride * size_of(view.dtype));
}

Block first_rows(const Block& block, std::int64_t count) {
  return {rows(block.value, 0, count), rows(block.tangent, 0, count)};
}

Block columns_of(const Block& block, std::int64_t first, std::int64_t count) {
  return {columns(block.value, first, count), columns(block.tangent, first, count)};
}

/// The columns of a layer's input, or of its gradient, that belong to the encoding.
Block features_in(const Block& input, const Layer& layer) {
  return columns_of(input, layer.n_from_previous, layer.n_from_encoding);
}

/// A layer's parameters in the type computed in, or the sums of their gradient.
struct LayerValues {
  View matrix, bias;
};

/// A layer's parameters, copied into the layouts that the products read. All threads share them.
struct PackedLayer {
  WithTangent<View> forward;   ///< the transposed matrix
  WithTangent<View> backward;  ///< the matrix
  WithTangent<View> bias;
};

/// One thread's memory for a block.
struct Buffers {
  std::vector<Block> activations;  ///< each layer's input, then the last one's output
  std::vector<Block> slopes;
  Block gradients[2];
  Block dfeatures;  ///< the sum over the later layers that read the encoding
  View in_units;    ///< the output after its scale and offset
};

class NetworkPass {
 public:
  NetworkPass(const NetworkJob& job, int max_threads, Scratch& scratch)
      : job_(job), network_(job.network), path_(path_for(job.real)), loops_(path_.network) {
    // The batch is cut in the same way for any number of threads, and each slice has its own sums,
    // so the gradient's bits do not depend on that number.
    const auto n_params = static_cast<std::int64_t>(network_.n_params);
    const std::int64_t n_blocks = divide_up(job.n_points, block_size);
    const std::int64_t most_slices =
        job.gradient ? std::clamp<std::int64_t>((1 << 23) / n_params, 4, 128) : max_partial_sums;
    const std::int64_t fewest_blocks = divide_up(1 << 15, n_params);
    slice_size_ = block_size * std::max(fewest_blocks, divide_up(n_blocks, most_slices));
    n_slices_ = divide_up(job.n_points, slice_size_);

    packed_.reserve(network_.n_layers());
    sums_.reserve(job.gradient ? n_slices_ * network_.n_layers() : 0);
    if (!network_.output_units.empty())
      units_ = take_rows(scratch, job.real, 2, network_.n_outputs);
    for (int l = 0; l < network_.n_layers(); ++l) packed_.push_back(take_packed(l, scratch));
    for (std::int64_t i = 0; i < std::min<std::int64_t>(max_threads, n_slices_); ++i) {
      buffers_.push_back(take_buffers(scratch));
    }
    for (std::int64_t i = 0; job.gradient && i < n_slices_ * network_.n_layers(); ++i) {
      const int l = static_cast<int>(i % network_.n_layers());
      sums_.push_back({take_rows(scratch, job.real, layer(l).width, layer(l).n_inputs),
                       has_bias(l) ? take_rows(scratch, job.real, 1, layer(l).width) : View{}});
    }
  }

  void run() {
    const int n_threads = static_cast<int>(buffers_.size());
    const int threads_for_params = network_.n_params > 1 << 15 ? n_threads : 1;
    parallel_for(network_.n_layers(), threads_for_params, [&](int l) { pack(l); });
    if (units_.data) pack_units();
    std::atomic<std::int64_t> next_slice = 0;
    parallel_for(n_threads, n_threads, [&](std::int64_t thread) {
      clear(buffers_[thread]);
      for (std::int64_t slice; (slice = next_slice++) < n_slices_;) {
        run_slice(slice, buffers_[thread]);
      }
    });
    if (!job_.gradient) return;
    parallel_for(network_.n_layers(), threads_for_params, [&](int l) {
      for (std::int64_t slice = 0; slice < n_slices_; ++slice) {
        const LayerValues& sums = sums_[slice * network_.n_layers() + l];
        loops_.copy(sums.matrix, job_.matrix(l, job_.gradient, job_.real), true);
        if (has_bias(l)) loops_.copy(sums.bias, job_.bias(l, job_.gradient, job_.real), true);
      }
    });
  }

 private:
  const Layer& layer(int l) const { return network_.layers[l]; }
  bool has_bias(int l) const { return layer(l).bias_offset.has_value(); }

  Block take_block(Scratch& scratch, std::int64_t n_rows, std::int64_t width,
                   bool has_tangent) const {
    return {take_rows(scratch, job_.real, n_rows, width),
            has_tangent ? take_rows(scratch, job_.real, n_rows, width) : View{}};
  }

  PackedLayer take_packed(int l, Scratch& scratch) const {
    const std::int64_t n_inputs = layer(l).n_inputs, width = layer(l).width;
    const bool has_tangent = job_.params_direction;
    return {take_block(scratch, n_inputs, width, has_tangent),
            job_.is_backward() ? take_block(scratch, width, n_inputs, has_tangent) : Block{},
            has_bias(l) ? take_block(scratch, 1, width, has_tangent) : Block{}};
  }

  Buffers take_buffers(Scratch& scratch) const {
    const auto take = [&](std::int64_t width) {
      const std::int64_t n_rows = std::min<std::int64_t>(block_size, job_.n_points);
      return take_block(scratch, n_rows, width, job_.is_directed());
    };
    Buffers buffers;
    buffers.activations.reserve(network_.n_layers() + 1);
    buffers.slopes.reserve(network_.n_layers());
    std::int64_t widest = network_.n_outputs;
    for (const Layer& layer : network_.layers) {
      widest = std::max(widest, layer.n_inputs);
      buffers.activations.push_back(take(layer.n_inputs));
      const bool keeps_slopes = job_.is_backward() && math::is_curved(layer.activation);
      buffers.slopes.push_back(keeps_slopes ? take(layer.width) : Block{});
    }
    buffers.activations.push_back(take(network_.n_outputs));
    if (units_.data) buffers.in_units = take(network_.n_outputs).value;
    if (!job_.is_backward()) return buffers;
    for (Block& block : buffers.gradients) block = take(widest);
    if (network_.n_feature_readers(1, network_.n_layers()) > 0) {
      buffers.dfeatures = take(network_.n_features());
    }
    return buffers;
  }

  /// The loops read whole vectors, and so past the end of a row. Whatever was left there could be
  /// subnormal numbers, which are slow to compute with.
  static void clear(const Buffers& buffers) {
    for (const std::span<const Block> blocks :
         {std::span(buffers.activations), {buffers.gradients}}) {
      for (const Block& block : blocks) {
        for (const View& part : {block.value, block.tangent}) fill_with_zeros(part);
      }
    }
  }

  void pack(int l) const {
    const auto copy = [&](ConstView from, View to) {
      if (!to.data) return;
      fill_with_zeros(to);
      loops_.copy(from, to, false);
    };
    for (const auto part : {&Block::value, &Block::tangent}) {
      const void* params = part == &Block::value ? job_.params : job_.params_direction;
      const View matrix = job_.matrix(l, params, job_.params_dtype);
      copy(transposed(matrix), packed_[l].forward.*part);
      copy(matrix, packed_[l].backward.*part);
      copy(job_.bias(l, params, job_.params_dtype), packed_[l].bias.*part);
    }
  }

  void pack_units() const {
    const std::vector<OutputUnit>& units = network_.output_units;
    const ConstView given{
        units.data(), DType::Float64, 2, units_.n_features, 1, units.size() > 1 ? 2 : 0};
    fill_with_zeros(units_);
    loops_.copy(given, units_, false);
  }

  /// A block's outputs, or their tangents in a directed job, in the caller's units.
  View outputs(std::int64_t count, const Buffers& buffers) const {
    const Block y = first_rows(buffers.activations.back(), count);
    const View highest = job_.is_directed() ? y.tangent : y.value;
    if (!units_.data) return highest;
    const View scaled = rows(buffers.in_units, 0, count);
    loops_.rescale(highest, units_, job_.is_directed() ? View{} : rows(units_, 1, 1), scaled);
    return scaled;
  }

  void run_slice(std::int64_t slice, const Buffers& buffers) const {
    const LayerValues* sums = job_.gradient ? &sums_[slice * network_.n_layers()] : nullptr;
    for (int l = 0; sums && l < network_.n_layers(); ++l) {
      fill_with_zeros(sums[l].matrix);
      fill_with_zeros(sums[l].bias);
    }
    const std::int64_t end = std::min(job_.n_points, (slice + 1) * slice_size_);
    double loss = 0;
    for (std::int64_t first = slice * slice_size_; first < end; first += block_size) {
      const std::int64_t count = std::min<std::int64_t>(block_size, end - first);
      forward(first, count, buffers);
      if (job_.y.data) loops_.copy(outputs(count, buffers), rows(job_.y, first, count), false);
      if (!job_.is_backward()) continue;
      const Block gradient =
          gradient_of(network_.n_layers() - 1, network_.n_outputs, count, buffers);
      if (job_.loss) {
        loss += take_loss(first, outputs(count, buffers), gradient.value);
      } else {
        load(job_.dy, first, gradient);
      }
      for (const View& part : {gradient.value, gradient.tangent}) {
        if (units_.data && part.data) loops_.rescale(part, units_, {}, part);
      }
      backward(first, gradient, buffers, sums);
    }
    if (job_.loss) job_.loss->partial_sums[slice] += static_cast<float>(loss);
  }

  /// c = a b for dual numbers, or c += a b.
  void multiply(const Block& a, const Block& b, const Block& c, bool adds) const {
    interruption_point(c.value.n_points * c.value.n_features * a.value.n_features);
    loops_.multiply(a.value, b.value, c.value, adds);
    if (!c.tangent.data) return;
    loops_.multiply(a.tangent, b.value, c.tangent, adds);
    if (b.tangent.data) loops_.multiply(a.value, b.tangent, c.tangent, true);
  }

  void copy(const Block& from, const Block& to, bool adds) const {
    loops_.copy(from.value, to.value, adds);
    if (from.tangent.data) loops_.copy(from.tangent, to.tangent, adds);
  }

  /// A tangent that is left out of `from` is zero.
  void load(const WithTangent<ConstView>& from, std::int64_t first, const Block& to) const {
    const std::int64_t count = to.value.n_points;
    loops_.copy(rows(from.value, first, count), to.value, false);
    if (from.tangent.data) {
      loops_.copy(rows(from.tangent, first, count), to.tangent, false);
    } else {
      fill_with_zeros(to.tangent);
    }
  }

  void forward(std::int64_t first, std::int64_t count, const Buffers& buffers) const {
    const Block features = first_rows(buffers.activations[0], count);
    job_.fused.plan ? encode_block(path_, job_.fused, first, features.value)
                    : load(job_.features, first, features);
    std::int64_t kept_column = 0;
    for (int l = 0; l < network_.n_layers(); ++l) {
      const Block input = first_rows(buffers.activations[l], count);
      if (l > 0 && layer(l).n_from_encoding > 0)
        copy(features, features_in(input, layer(l)), false);
      const bool is_last = l + 1 == network_.n_layers();
      if (is_last && !job_.y.data && !job_.loss && layer(l).activation == Activation::None) return;
      const Block output =
          columns_of(first_rows(buffers.activations[l + 1], count), 0, layer(l).width);
      View kept = {};
      if (job_.kept.data && is_kept(network_, l)) {
        kept = columns(rows(job_.kept, first, count), kept_column, output.value.n_features);
        kept_column += kept.n_features;
      }
      if (kept.data && job_.is_backward()) {
        loops_.copy(kept, output.value, false);
      } else {
        const auto& [value, tangent] = packed_[l].bias;
        if (value.data) load({repeated(value, count), repeated(tangent, count)}, 0, output);
        multiply(input, packed_[l].forward, output, value.data);
        loops_.activate(layer(l), output, buffers.slopes[l]);
        if (kept.data) loops_.copy(output.value, kept, false);
      }
    }
  }

  /// Writes the gradient of a block's outputs, and returns their share of the loss.
  double take_loss(std::int64_t first, ConstView outputs, View gradient) const {
    const std::int64_t count = gradient.n_points;
    LossOperands operands =
        job_.loss->operands(outputs, rows(job_.dy.value, first, count), gradient);
    operands.pdf = rows(operands.pdf, first, count);
    double sum = 0;
    for (std::int64_t point = 0; point < count; ++point) sum += loss_of_point(operands, point);
    return sum;
  }

  /// The memory for the gradient of layer l's output. Two buffers take turns.
  static Block gradient_of(int l, std::int64_t width, std::int64_t count, const Buffers& buffers) {
    return first_rows(columns_of(buffers.gradients[(l + 1) % 2], 0, width), count);
  }

  void backward(std::int64_t first, Block gradient, const Buffers& buffers,
                const LayerValues* sums) const {
    const std::int64_t count = gradient.value.n_points;
    const Block dfeatures = first_rows(buffers.dfeatures, count);
    bool has_dfeatures = false;
    for (int l = network_.n_layers() - 1; l >= 0; --l) {
      const bool is_curved = math::is_curved(layer(l).activation);
      gradient = columns_of(gradient, 0, layer(l).width);
      loops_.pull_back(layer(l), is_curved ? buffers.slopes[l] : buffers.activations[l + 1],
                       gradient);
      if (sums) add_to_sums(gradient, first_rows(buffers.activations[l], count), sums[l]);
      if (l == 0 && !job_.wants_input_gradient()) return;
      const Block earlier = gradient_of(l - 1, layer(l).n_inputs, count, buffers);
      multiply(gradient, packed_[l].backward, earlier, false);
      if (l > 0 && layer(l).n_from_encoding > 0) {
        copy(features_in(earlier, layer(l)), dfeatures, std::exchange(has_dfeatures, true));
      }
      gradient = earlier;
    }
    if (has_dfeatures) copy(dfeatures, gradient, true);
    if (job_.fused.plan) return pull_back_block(path_, job_.fused, first, gradient.value);
    copy(gradient,
         {rows(job_.dfeatures.value, first, count), rows(job_.dfeatures.tangent, first, count)},
         false);
  }

  void add_to_sums(const Block& gradient, const Block& input, const LayerValues& sums) const {
    const View highest = job_.is_directed() ? gradient.tangent : gradient.value;
    loops_.multiply(transposed(highest), input.value, sums.matrix, true);
    if (job_.is_directed()) {
      loops_.multiply(transposed(gradient.value), input.tangent, sums.matrix, true);
    }
    if (sums.bias.data) loops_.copy(highest, repeated(sums.bias, highest.n_points), true);
  }

  const NetworkJob& job_;
  const Network& network_;
  const Path& path_;
  const NetworkLoops& loops_;
  std::int64_t slice_size_, n_slices_;
  std::vector<PackedLayer> packed_;
  View units_ = {};  ///< a row of the outputs' scales and one of their offsets, if they have any
  std::vector<Buffers> buffers_;
  std::vector<LayerValues> sums_;  ///< for each slice, one a layer
};

}  // namespace

TapeLayout CpuBackend::kept_layout(const Network& network, DType real, DType) const {
  TapeLayout layout{real, 0};
  for (int l = 0; l < network.n_layers(); ++l) {
    if (is_kept(network, l)) layout.width += network.layers[l].width;
  }
  return layout;
}

bool CpuBackend::fuses(const NetworkJob& job) const { return job.fused.plan->tables.empty(); }

void CpuBackend::run_network(const NetworkJob& job, Scratch& scratch) {
  NetworkPass pass(job, n_threads_, scratch);
  if (!scratch.is_measuring()) pass.run();
}

}  // namespace tinyenc::cpu
