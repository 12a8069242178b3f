// Cuts a table's levels into stages. Each launch scatters one stage and updates the one before it.
#include "cuda/launch/table_step.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "cuda/kernels/training_arguments.h"
#include "cuda/launch/table_launch.h"

namespace tinyenc::cuda {
namespace {

constexpr int block_size = TableStepArguments::block_size;
/// The stages take the two halves of the bins in turn.
constexpr std::uint64_t max_bins_per_stage = TableStep::n_counts / 2;

// These were measured on an H100.
/// A term in a bin costs about as much as a sweep over this many bytes of a level.
constexpr std::uint64_t bytes_per_term = 24;
/// A stage with fewer terms would not repay its launch.
constexpr std::int64_t min_terms_per_stage = 1 << 22;
/// The share of a bin that evenly spread terms fill, at most.
constexpr double max_load = 0.7;
/// The pieces of a full bin that each thread holds, where a row is one piece and where it is more.
constexpr int pieces_of_narrow_rows = 2, pieces_of_wide_rows = 6;
/// More blocks would spill registers.
constexpr int resident_blocks = 4;
/// Atomics on one line of L2 take turns, so each count has a line to itself if there is room.
constexpr unsigned counts_per_line = 32;

/// One table's scatter, beside the segment that holds all its parameters or some of them.
struct TableInSegment : PostponedScatter {
  const math::Segment& segment;

  /// The index in the segment of a level's first parameter, or of the end of the last level.
  std::int64_t start_of(int level) const {
    const std::uint64_t offset = level < leaf->n_levels()
                                     ? leaf->levels[level].offset
                                     : leaf->levels.front().offset + leaf->n_params();
    return static_cast<float*>(gradient) + offset - segment.gradient;
  }
  bool overlaps() const { return start_of(0) < segment.size && start_of(leaf->n_levels()) > 0; }
  bool is_inside() const { return start_of(0) >= 0 && start_of(leaf->n_levels()) <= segment.size; }
  /// Novograd needs the whole gradient before it updates anything.
  bool can_be_staged() const {
    return is_inside() && segment.rule != math::OptimizerKind::Novograd;
  }
  std::uint64_t terms_per_level() const { return dy.n_points * leaf->n_corners; }

  /// Adds the first levels to the gradient, as in any other call.
  void scatter(Launcher& launcher, int n_levels) const {
    CudaBackend(launcher, false).scatter(*leaf, n_levels, operands, dy, gradient, nullptr);
  }

  /// How many parameters a thread updates at once.
  int width() const {
    for (int level = 0; level <= leaf->n_levels(); ++level) {
      if (start_of(level) % 4 != 0) return 1;
    }
    return moves_in_fours(segment) ? 4 : 1;
  }
};

/// Which levels of a table have bins, and of which size.
class Bins {
 public:
  explicit Bins(const TableInSegment& table)
      : table_(table),
        pieces_per_row_(std::max(1, table.leaf->n_features / table.width())),
        capacity_((pieces_per_row_ == 1 ? pieces_of_narrow_rows : pieces_of_wide_rows) *
                  block_size / pieces_per_row_),
        first_level_(table.leaf->n_levels()) {
    // Any other stack changes the rows that have no gradient too.
    if (table.segment.n_wrappers > 0 || !table.segment.for_tables.skips_zero_gradient) return;
    while (first_level_ > 0 && gains_by_bins(first_level_ - 1)) --first_level_;
  }

  /// This level and all later ones have bins.
  int first_level() const { return first_level_; }
  bool exist() const { return first_level_ < table_.leaf->n_levels(); }
  int capacity() const { return exist() ? capacity_ : 0; }
  int piece_width() const { return table_.leaf->n_features / pieces_per_row_; }
  unsigned count_in(int level) const { return level < first_level_ ? 0 : count_if_binned(level); }

  /// Lays the bins of some levels side by side, from `first_bin` on. Gives their number.
  unsigned describe(Levels levels, unsigned first_bin, BinnedLevel* into) const {
    unsigned count = 0;
    for (int level = levels.begin; level < levels.end; count += count_in(level++)) {
      *into++ = {first_bin + count,      count_in(level),
                 row_bits(level),        level * table_.leaf->n_features,
                 table_.start_of(level), table_.start_of(level + 1)};
    }
    return count;
  }

 private:
  std::uint64_t rows(int level) const { return table_.leaf->levels[level].rows; }

  std::uint64_t rows_that_fill_a_bin(int level) const {
    return std::uint64_t(max_load * capacity_ * rows(level) / table_.terms_per_level());
  }

  unsigned row_bits(int level) const {
    // The rows of a bin share 32 bits with the points, and each piece has a bit in shared memory.
    const std::uint64_t most = std::min<std::uint64_t>(
        (std::uint64_t{1} << 32) / std::bit_ceil<std::uint64_t>(table_.dy.n_points),
        TableStepArguments::max_pieces_per_bin / pieces_per_row_);
    return std::bit_width(std::min(rows_that_fill_a_bin(level), most)) - 1;
  }

  unsigned count_if_binned(int level) const {
    return static_cast<unsigned>(divide_up(rows(level), std::int64_t{1} << row_bits(level)));
  }

  bool gains_by_bins(int level) const {
    const std::uint64_t n_bytes = rows(level) * table_.leaf->n_features * sizeof(float);
    return table_.terms_per_level() * bytes_per_term <= n_bytes &&
           rows_that_fill_a_bin(level) > 0 && count_if_binned(level) <= max_bins_per_stage;
  }

  const TableInSegment& table_;
  int pieces_per_row_, capacity_, first_level_;
};

/// Runs one table's scatter, and updates the segment from `begin` to the end of the active levels.
class Stages {
 public:
  Stages(Launcher& launcher, const TableInSegment& table)
      : launcher_(launcher),
        table_(table),
        bins_(table),
        launch_(
            adding_launch(launcher, *table.leaf, table.operands, table.dy, table.gradient, false)),
        most_levels_(launch_.fit_levels_beside(sizeof(TableStepArguments))) {}

  /// The memory of the bins, for any number of active levels.
  std::size_t n_bytes() const {
    return std::size_t{2} * most_bins_in_a_stage(first_level()) * bins_.capacity() * sizeof(Term);
  }

  /// Gives the end of what it has updated.
  std::int64_t run(std::int64_t begin, std::uint32_t* counts, const TableStep::Allocate& allocate) {
    const int first = first_level();
    if (first > 0) table_.scatter(launcher_, std::min(first, table_.n_active));
    if (first >= table_.n_active) return begin;

    const unsigned half = most_bins_in_a_stage(first);
    TableStepArguments& step = packet_.step;
    step.segment = table_.segment;
    step.counts = counts;
    step.count_stride = std::min<unsigned>(counts_per_line, max_bins_per_stage / half);
    step.terms = static_cast<Term*>(allocate(n_bytes()));

    Kernel kernel = updating_kernel("table_step.cuh", "scatter_and_update", table_.segment,
                                    table_.width(), launcher_.limits());
    kernel.resident_blocks = resident_blocks;
    kernel.constants.insert(kernel.constants.end(),
                            {{"bin_capacity", bins_.capacity()},
                             {"dy_is_aligned", vector_width(table_.dy) >= bins_.piece_width()}});
    launch_.join(kernel, 0);

    Levels scattered{0, first};
    for (unsigned first_bin = 0; begin < table_.start_of(table_.n_active);
         first_bin = half - first_bin) {
      Levels next = stage_from(scattered.end);
      next.end = std::min(next.end, table_.n_active);
      const unsigned n_updating = prepare_update(begin, scattered, half - first_bin);
      launch(kernel, prepare_scatter(next, first_bin), n_updating);
      if (scattered.end > 0) begin = table_.start_of(scattered.end);
      scattered = next;
    }
    return begin;
  }

 private:
  /// Where the stages begin. A few terms of the levels without bins go along with the first stage.
  int first_level() const {
    const bool has_own_launch = !bins_.exist() || stage_from(0).end <= bins_.first_level();
    return has_own_launch ? bins_.first_level() : 0;
  }

  /// The number of active levels has no say, so that changing it needs no more memory.
  Levels stage_from(int first) const {
    const auto wanted = std::min<std::int64_t>(
        divide_up(min_terms_per_stage, table_.terms_per_level()), most_levels_);
    Levels stage{first, first};
    for (std::uint64_t n_bins = 0;
         stage.end < table_.leaf->n_levels() && stage.end < first + wanted; ++stage.end) {
      n_bins += bins_.count_in(stage.end);
      if (n_bins > max_bins_per_stage) break;
    }
    return stage;
  }

  unsigned most_bins_in_a_stage(int first_level) const {
    unsigned most = 0;
    BinnedLevel unused[max_levels_per_launch];
    for (Levels stage = stage_from(first_level); stage.begin < stage.end;
         stage = stage_from(stage.end))
      most = std::max(most, bins_.describe(stage, 0, unused));
    return most;
  }

  // These two give their number of blocks.

  unsigned prepare_scatter(Levels levels, unsigned first_bin) {
    bins_.describe(levels, first_bin, packet_.step.filled);
    packet_.table = launch_.packet_for(levels);
    packet_.step.n_tiles = static_cast<unsigned>(launch_.n_tiles(block_size));
    return packet_.step.n_tiles * (levels.end - levels.begin);
  }

  unsigned prepare_update(std::int64_t begin, Levels levels, unsigned first_bin) {
    if (levels.end == 0) return 0;
    TableStepArguments& step = packet_.step;
    const int first_binned = std::clamp(bins_.first_level(), levels.begin, levels.end);
    step.begin = begin;
    step.end = table_.start_of(first_binned);
    step.n_sweeping_blocks =
        static_cast<unsigned>(divide_up(step.end - begin, block_size * table_.width()));
    return step.n_sweeping_blocks +
           bins_.describe({first_binned, levels.end}, first_bin, step.emptied);
  }

  void launch(const Kernel& kernel, unsigned n_scattering, unsigned n_updating) {
    const unsigned n_blocks = n_scattering + n_updating;
    if (n_blocks == 0) return;
    packet_.step.scattering_share = divide_up(std::int64_t{n_scattering} << 32, n_blocks);
    launcher_.launch(kernel, {{n_blocks, 1, 1}}, &packet_);
  }

  Launcher& launcher_;
  const TableInSegment& table_;
  const Bins bins_;
  TableLaunch launch_;
  int most_levels_;  ///< in a stage
  struct {
    TableStepArguments step;
    TablePacket table;
  } packet_{};
};

}  // namespace

TableStep::TableStep(Launcher& launcher, std::vector<PostponedScatter> scatters,
                     std::uint32_t* counts, Allocate allocate)
    : CudaTraining(launcher),
      scatters_(std::move(scatters)),
      counts_(counts),
      allocate_(std::move(allocate)) {
  std::ranges::sort(scatters_, {},
                    [](const auto& each) { return each.leaf->levels.front().offset; });
}

void TableStep::prepare_update(const math::Segment& segment) {
  for (const PostponedScatter& each : scatters_) {
    const TableInSegment table{each, segment};
    if (table.can_be_staged() && Bins(table).exist()) allocate_(Stages(launcher_, table).n_bytes());
  }
}

void TableStep::update(const math::Segment& segment, float* scratch) {
  std::vector<TableInSegment> staged;
  std::vector<PostponedScatter> later;
  for (const PostponedScatter& each : scatters_) {
    const TableInSegment table{each, segment};
    if (!table.overlaps()) {
      later.push_back(each);
    } else if (table.can_be_staged()) {
      staged.push_back(table);
    } else {
      table.scatter(launcher_, table.n_active);
    }
  }
  scatters_ = std::move(later);
  if (staged.empty()) return CudaTraining::update(segment, scratch);

  std::int64_t begin = 0;
  for (const TableInSegment& table : staged) {
    if (begin % table.width() != 0)
      update_range(segment, std::exchange(begin, table.start_of(0)), table.start_of(0));
    begin = Stages(launcher_, table).run(begin, counts_, allocate_);
  }
  update_range(segment, begin, segment.size);
}

}  // namespace tinyenc::cuda
