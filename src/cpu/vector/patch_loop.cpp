// Fills rows of a point convolution's patch matrix, in two steps. The first finds where each edge
// meets the filter, with an edge in each lane. The second adds the edge's features to those cells,
// with a channel in each lane.
#include "cpu/loops.h"
#include "cpu/vector/simd.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {
namespace {

using math::Filter;
using math::i64;
using math::Patches;

constexpr int batch_size = 32;
constexpr int prefetch_distance = 2 * batch_size;
constexpr int per_cache_line = cache_line / sizeof(Scalar);

template <int width>
struct Channels {
  typedef Scalar Type __attribute__((vector_size(width * sizeof(Scalar))));
};

struct Batch {
  i64 first_edge;
  int count;
  const Scalar* features[batch_size];
  u32 first_cells[batch_size];
  Scalar weights[Filter::n_corners][batch_size];
};

void sample_edges(const Filter& filter, const Patches& patches, i64 row, Scalar row_sum,
                  Batch& batch) {
  const int count = batch.count;
  Scalar displacements[3][batch_size], extents[3][batch_size];
  Scalar importances[batch_size], normalizers[batch_size];
  const auto put = [&](int i, const Patches::Edge<Scalar>& edge) TINYENC_LAMBDA {
    for (int axis = 0; axis < 3; ++axis) {
      displacements[axis][i] = edge.displacement[axis];
      extents[axis][i] = edge.extent[axis];
    }
    importances[i] = edge.importance;
    normalizers[i] = edge.normalizer;
  };
  for (int i = 0; i < count; ++i) {
    const auto edge = patches.edge(row, batch.first_edge + i, row_sum);
    put(i, edge);
    batch.features[i] = &patches.features.at<Scalar>(edge.source);
  }
  for (int i = count; i % n_lanes != 0; ++i) put(i, {0, {0, 0, 0}, {1, 1, 1}, 0, 1});

  Scalar offset[3];
  for (int axis = 0; axis < 3; ++axis) offset[axis] = patches.offset.at_or(Scalar(0), axis);
  for (int i = 0; i < count; i += n_lanes) {
    Real displacement[3], extent[3];
    for (int axis = 0; axis < 3; ++axis) {
      displacement[axis] = load<Real>(displacements[axis] + i);
      extent[axis] = load<Real>(extents[axis] + i);
    }
    const Real scale = load<Real>(importances + i) / load<Real>(normalizers + i);
    const auto sample = filter.sample(displacement, extent, offset, scale);
    store(batch.first_cells + i, sample.first_cell);
    for (int corner = 0; corner < Filter::n_corners; ++corner) {
      store(batch.weights[corner] + i, sample.weights[corner]);
    }
  }
}

/// The points that edges come from lie all over memory. Without this, waiting for them would take
/// as long as all the other work.
template <int n_channels>
TINYENC_FN void prefetch(const Patches& patches, i64 edge, int channel) {
  if (edge >= patches.n_edges) return;
  const i64 source = patches.listed_source(edge);
  if (u64(source) >= u64(patches.n_sources)) return;
  const Patches::Array& positions = patches.transposed ? patches.centers : patches.neighbors;
  if (channel == 0) __builtin_prefetch(&positions.at<Scalar>(source));
  for (int k = 0; k < n_channels; k += per_cache_line) {
    __builtin_prefetch(&patches.features.at<Scalar>(source, channel + k));
  }
}

template <int width>
TINYENC_FN typename Channels<width>::Type load_channels(const Scalar* from, i64 stride) {
  typename Channels<width>::Type values = {};
  if (stride == 1) return load<decltype(values)>(from);
  if (stride == 0) return *from - values;  // as in the gradient of a sum
  for (int k = 0; k < width; ++k) values[k] = from[k * stride];
  return values;
}

/// Adds the channels from `channel` on, `span` at a time and then in narrower passes.
template <int span>
void add_edges(const Filter filter, const Patches& patches, const Batch& batch, int channel,
               Scalar* patch) {
  constexpr int width = span < n_lanes ? span : n_lanes, n_pieces = span / width;
  using Piece = typename Channels<width>::Type;
  const i64 n_channels = patches.n_channels, stride = patches.features.column_stride;
  const bool has_all_corners = filter.has_corner(Filter::n_corners - 1);
  for (; channel + span <= n_channels; channel += span) {
    for (int i = 0; i < batch.count; ++i) {
      prefetch<span>(patches, batch.first_edge + i + prefetch_distance, channel);
      Piece features[n_pieces];
      for (int k = 0; k < n_pieces; ++k) {
        const Scalar* from = batch.features[i] + (channel + k * width) * stride;
        features[k] = load_channels<width>(from, stride);
      }
      Scalar* first = patch + batch.first_cells[i] * n_channels + channel;
      const auto add = [&](int corner) TINYENC_LAMBDA {
        const Scalar weight = batch.weights[corner][i];
        Scalar* to = first + filter.cells_to(corner) * n_channels;
        for (int k = 0; k < n_pieces; ++k) {
          store(to + k * width, load<Piece>(to + k * width) + weight * features[k]);
        }
      };
      if (has_all_corners) {
        for (int corner = 0; corner < Filter::n_corners; ++corner) add(corner);
      } else {
        for (int corner = 0; corner < Filter::n_corners; ++corner) {
          if (filter.has_corner(corner)) add(corner);
        }
      }
    }
  }
  if constexpr (span > 1) {
    if (channel < n_channels) add_edges<span / 2>(filter, patches, batch, channel, patch);
  }
}

}  // namespace

void fill_patches(const Filter& filter, const Patches& shared, Range rows) {
  const Patches patches = shared;  // No store can change a copy, so its fields stay in registers.
  const i64 patch_size = i64(filter.n_cells()) * patches.n_channels;
  Batch batch;
  for (i64 local_row = rows.begin; local_row < rows.end; ++local_row) {
    Scalar* patch = static_cast<Scalar*>(patches.values) + local_row * patch_size;
    __builtin_memset(patch, 0, patch_size * sizeof(Scalar));
    const i64 row = patches.first_row + local_row;
    const i64 begin = patches.first_edge(row), end = patches.first_edge(row + 1);
    Scalar row_sum = 0;
    if (patches.needs_row_sum()) {
      for (i64 e = begin; e < end; ++e) row_sum += patches.edge_importance.at_or(Scalar(1), e);
    }
    for (batch.first_edge = begin; batch.first_edge < end; batch.first_edge += batch_size) {
      batch.count = end - batch.first_edge < batch_size ? int(end - batch.first_edge) : batch_size;
      sample_edges(filter, patches, row, row_sum, batch);
      add_edges<2 * per_cache_line>(filter, patches, batch, 0, patch);
    }
  }
}

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
