// Fills rows of a patch matrix. Edges fill the lanes to sample the filter, then channels do to add.
#include "cpu/loops.h"
#include "cpu/vector/simd.h"

namespace tinyenc::cpu::TINYENC_CPU_PATH {
namespace {

using math::Filter;
using math::i64;
using math::Patches;

/// Enough edges that the features of the first have arrived when the last is sampled.
constexpr int batch_size = 32;

template <int width>
struct Channels {
  typedef Scalar Type __attribute__((vector_size(width * sizeof(Scalar))));
};

struct Batch {
  const Scalar* features[batch_size];
  u32 first_cells[batch_size];
  Scalar weights[Filter::n_corners][batch_size];
};

void sample_edges(const Filter& filter, const Patches& patches, i64 row, i64 first_edge, int count,
                  Scalar row_sum, Batch& batch) {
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
    const auto edge = patches.edge(row, first_edge + i, row_sum);
    put(i, edge);
    batch.features[i] = &patches.features.at<Scalar>(edge.source);
    __builtin_prefetch(batch.features[i]);
    __builtin_prefetch(&patches.features.at<Scalar>(edge.source, patches.n_channels - 1));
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

/// Adds the channels from `channel` on, `width` at a time and then in narrower pieces.
template <int width>
void add_edges(const Filter filter, const Patches& patches, const Batch& batch, int count,
               int channel, Scalar* patch) {
  using Piece = typename Channels<width>::Type;
  const i64 n_channels = patches.n_channels, stride = patches.features.column_stride;
  for (; channel + width <= n_channels; channel += width) {
    for (int i = 0; i < count; ++i) {
      const Scalar* from = batch.features[i] + channel * stride;
      Piece features = {};
      if (stride == 1) {
        features = load<Piece>(from);
      } else if (stride == 0) {  // as in the gradient of a sum
        features = *from - features;
      } else {
        for (int k = 0; k < width; ++k) features[k] = from[k * stride];
      }
      Scalar* first = patch + batch.first_cells[i] * n_channels + channel;
#pragma GCC unroll 8
      for (int corner = 0; corner < Filter::n_corners; ++corner) {
        if (!filter.has_corner(corner)) continue;
        Scalar* to = first + filter.cells_to(corner) * n_channels;
        store(to, load<Piece>(to) + batch.weights[corner][i] * features);
      }
    }
  }
  if constexpr (width > 1) {
    if (channel < n_channels) add_edges<width / 2>(filter, patches, batch, count, channel, patch);
  }
}

}  // namespace

void fill_patches(const Filter& filter, const Patches& patches, Range rows) {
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
    for (i64 first = begin; first < end; first += batch_size) {
      const int count = end - first < batch_size ? int(end - first) : batch_size;
      sample_edges(filter, patches, row, first, count, row_sum, batch);
      add_edges<n_lanes>(filter, patches, batch, count, 0, patch);
    }
  }
}

}  // namespace tinyenc::cpu::TINYENC_CPU_PATH
