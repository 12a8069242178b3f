#include "cpu/cpu_backend.h"

#include <algorithm>
#include <atomic>

#include "core/integers.h"
#include "cpu/level_groups.h"
#include "cpu/paths.h"
#include "cpu/thread_pool.h"

namespace tinyenc::cpu {
namespace {

// A thread's task is a chunk of a batch. It goes through that chunk in stretches, between which the
// call can be interrupted, and the loops take each stretch in blocks of `block_size` points.

/// About 30 microseconds of table reads or outputs: less is not worth waking a thread for.
constexpr std::int64_t min_work_per_thread = 1 << 15;
/// A chunk takes the levels in turn, and should be large enough to pay for fetching each.
constexpr std::int64_t max_chunk_points = 1 << 19;

/// At most some tens of milliseconds, after which a call can be interrupted.
constexpr std::int64_t max_work_per_stretch = 1 << 21;

int useful_threads(int n_threads, std::int64_t work) {
  return static_cast<int>(std::clamp<std::int64_t>(work / min_work_per_thread, 1, n_threads));
}

std::int64_t chunk_size(std::int64_t n_points, std::int64_t n_chunks) {
  return divide_up(divide_up(n_points, n_chunks), block_size) * block_size;
}

/// Cuts a batch into chunks of whole blocks, the same number for each thread.
template <class Visit>
void for_each_chunk(std::int64_t n_points, std::int64_t work_per_point, int max_threads,
                    Visit visit) {
  const int n_threads = useful_threads(max_threads, n_points * work_per_point);
  const std::int64_t n_chunks = n_threads * divide_up(n_points, n_threads * max_chunk_points);
  const std::int64_t size = chunk_size(n_points, n_chunks);
  parallel_for(divide_up(n_points, size), n_threads,
               [&](std::int64_t i) { visit(Range{i * size, std::min(n_points, (i + 1) * size)}); });
}

/// Takes one thread through its points in order, a stretch of whole blocks at a time.
template <class Visit>
void for_each_stretch(Range points, std::int64_t work_per_point, Visit visit) {
  const std::int64_t size = round_up(max_work_per_stretch / (work_per_point + 1) + 1, block_size);
  for (std::int64_t begin = points.begin; begin < points.end; begin += size) {
    const std::int64_t end = std::min(points.end, begin + size);
    interruption_point((end - begin) * work_per_point);
    visit(Range{begin, end});
  }
}

/// A wide row takes a read for each eight features.
std::int64_t reads_per_point(const TableLeaf& leaf, Range levels) {
  return (levels.end - levels.begin) * leaf.n_corners * divide_up(leaf.n_features, 8);
}

const std::uint32_t* map_of(const LeafInputs& inputs) {
  return inputs.is_mapped() ? inputs.map_words.data() : nullptr;
}

TableJob job_of(const TableLeaf& leaf, const Operands& operands) {
  return {leaf.math,
          leaf.settings.data(),
          leaf.level_constants.data(),
          leaf.levels.data(),
          leaf.n_levels(),
          leaf.n_inputs,
          leaf.n_corners,
          leaf.n_features,
          leaf.lod,
          map_of(leaf.inputs),
          operands};
}

}  // namespace

FixedJob job_of(const FixedLeaf& leaf, Operands operands) {
  operands.x = leaf.inputs.part_of(operands.x);
  operands.x_direction = leaf.inputs.part_of(operands.x_direction);
  return {leaf.math,     leaf.settings.data(), leaf.coefficients.data(),
          leaf.n_groups, map_of(leaf.inputs),  operands};
}

CpuBackend::CpuBackend(int n_threads) : n_threads_(thread_count(n_threads)) {}

void CpuBackend::clear(void* memory, std::size_t n_bytes) {
  constexpr std::size_t huge_page = 2 << 20;
  parallel_for(divide_up(n_bytes, huge_page), n_threads_, [&](std::size_t page) {
    std::memset(static_cast<char*>(memory) + page * huge_page, 0,
                std::min(huge_page, n_bytes - page * huge_page));
  });
}

void CpuBackend::gather(const TableLeaf& leaf, int n_active, const Operands& operands, View y) {
  const TableLoops& loops = path_for(operands.x.dtype).tables;
  const LevelGroups groups(leaf, n_active, operands.params, operands.params_dtype, y.n_points);
  TableJob job = job_of(leaf, operands);
  job.has_many_groups = groups.size() > 1;

  // Small tasks keep all the threads in one group, and let fast cores take more than slow ones.
  const int n_threads =
      useful_threads(n_threads_, y.n_points * reads_per_point(leaf, {0, n_active}));
  const std::int64_t chunks_per_thread = divide_up(y.n_points, std::int64_t{n_threads} << 12);
  const std::int64_t n_chunks = n_threads * chunks_per_thread;
  const std::int64_t size = chunk_size(y.n_points, n_chunks);
  std::vector<std::atomic<std::int64_t>> groups_done(n_chunks);
  parallel_for(groups.size() * n_chunks, n_threads, [&](std::int64_t task) {
    const std::int64_t group = task / n_chunks, turn = task % n_chunks;
    // Tasks that run together write far apart. In a fresh output they would otherwise fault on the
    // same huge page, and the system would clear it once for each.
    const std::int64_t chunk = turn % n_threads * chunks_per_thread + turn / n_threads;
    const Range points{chunk * size, std::min(y.n_points, (chunk + 1) * size)};
    if (turn < n_threads) groups.prefetch_levels(groups[group], turn, n_threads);
    for_each_stretch(points, reads_per_point(leaf, groups[group]),
                     [&](Range stretch) { loops.gather(job, groups[group], stretch, y); });
    if (++groups_done[chunk] == groups.size()) loops.finish_gather(job, points, y);
  });
}

void CpuBackend::scatter(const TableLeaf& leaf, int n_active, const Operands& operands,
                         ConstView dy, void* gradient, void* /*scratch*/) {
  if (operands.dy_direction.data) {
    scatter(leaf, n_active, {operands.x, {}}, operands.dy_direction, gradient, nullptr);
  }
  const TableJob job = job_of(leaf, operands);
  const auto loop = path_for(operands.x.dtype).tables.scatter;
  const int n_threads =
      useful_threads(n_threads_, dy.n_points * reads_per_point(leaf, {0, n_active}));
  // Each task alone writes to its rows of the gradient. With more threads than levels, a level is
  // cut into parts, and the task of a part looks at every point but adds only to its own rows.
  const LevelGroups groups(leaf, n_active, gradient, operands.x.dtype, dy.n_points);
  const std::int64_t n_parts = divide_up(n_threads, n_active);
  parallel_for(n_active * n_parts, n_threads, [&](std::int64_t task) {
    const int level = n_active - 1 - static_cast<int>(task / n_parts);  // the slowest first
    const auto n_rows = static_cast<std::int64_t>(leaf.levels[level].rows);
    const std::int64_t part = task % n_parts;
    groups.prefetch_levels({level, level + 1}, part, n_parts);
    const Range own_rows{n_rows * part / n_parts, n_rows * (part + 1) / n_parts};
    for_each_stretch({0, dy.n_points}, reads_per_point(leaf, {0, 1}), [&](Range points) {
      const auto of_points = [&](ConstView all) {
        return rows(all, points.begin, points.end - points.begin);
      };
      TableJob stretch = job;
      stretch.operands.x = of_points(operands.x);
      stretch.operands.x_direction = of_points(operands.x_direction);
      loop(stretch, level, own_rows, of_points(dy), gradient);
    });
  });
}

void CpuBackend::input_gradient(const TableLeaf& leaf, int n_active, const Operands& operands,
                                ConstView dy, View dx) {
  const TableJob job = job_of(leaf, operands);
  const auto loop = path_for(operands.x.dtype).tables.input_gradient;

  for_each_chunk(dy.n_points, reads_per_point(leaf, {0, n_active}), n_threads_, [&](Range points) {
    // One thread takes its points through all the groups, so that dx is summed in one order.
    const LevelGroups groups(leaf, n_active, operands.params, operands.params_dtype,
                             points.end - points.begin);
    for (std::int64_t group = 0; group < groups.size(); ++group) {
      groups.prefetch_levels(groups[group], 0, 1);
      for_each_stretch(points, reads_per_point(leaf, groups[group]),
                       [&](Range stretch) { loop(job, groups[group], stretch, dy, dx); });
    }
  });
}

void CpuBackend::evaluate(std::span<const FixedLeaf> leaves, const Operands& operands, View y) {
  const auto loop = path_for(operands.x.dtype).fixed.evaluate;
  for_each_chunk(y.n_points, y.n_features, n_threads_, [&](Range points) {
    for (const FixedLeaf& leaf : leaves) {
      const View own = columns(y, leaf.first_output - leaves.front().first_output, leaf.width());
      for_each_stretch(points, leaf.width(),
                       [&](Range stretch) { loop(job_of(leaf, operands), stretch, own); });
    }
  });
}

void CpuBackend::input_gradient(std::span<const FixedLeaf> leaves, const Operands& operands,
                                ConstView dy, View dx) {
  const auto loop = path_for(operands.x.dtype).fixed.input_gradient;
  for_each_chunk(dy.n_points, dy.n_features, n_threads_, [&](Range points) {
    for (const FixedLeaf& leaf : leaves) {
      for_each_stretch(points, leaf.width(), [&](Range stretch) {
        loop(job_of(leaf, operands), stretch,
             columns(dy, leaf.first_output - leaves.front().first_output, leaf.width()),
             leaf.inputs.part_of(dx));
      });
    }
  });
}

void CpuBackend::reduce(const Parts& parts, View y) {
  const auto loop = path_for(parts.dtype).fixed.reduce;
  for_each_chunk(y.n_points, y.n_features, n_threads_, [&](Range points) {
    for_each_stretch(points, y.n_features * parts.n_parts,
                     [&](Range stretch) { loop(parts, stretch, y); });
  });
}

}  // namespace tinyenc::cpu
