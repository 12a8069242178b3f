// The loops that a device provides. Every call of every model is composed from these.
#pragma once

#include <span>

#include "core/network_job.h"
#include "core/scratch.h"

namespace tinyenc {

/// Each loop gets the columns that belong to its leaves, of a batch that is not empty. With a
/// direction in `Operands`, it computes the derivative of its result along that direction.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual void clear(void* memory, std::size_t n_bytes) = 0;

  /// These three take the first `n_active` levels, at least one. `gather` leaves the others' y.
  virtual void gather(const TableLeaf& leaf, int n_active, const Operands& operands, View y) = 0;
  /// Adds to the gradient of all the parameters. `scratch` is null, or asks for equal bits on
  /// every run and has `deterministic_scatter_bytes`.
  virtual void scatter(const TableLeaf& leaf, int n_active, const Operands& operands, ConstView dy,
                       void* gradient, void* scratch) = 0;
  /// Adds to dx.
  virtual void input_gradient(const TableLeaf& leaf, int n_active, const Operands& operands,
                              ConstView dy, View dx) = 0;

  /// Gives null, or an order of the points in which those three loops are quicker. With a scratch
  /// that only measures, this takes what it would need and does nothing else.
  virtual const void* sort_points(const TableLeaf&, const Operands&, Scratch&) { return nullptr; }

  /// The leaves' outputs are adjacent. They get all the inputs, and their own columns of y.
  virtual void evaluate(std::span<const FixedLeaf> leaves, const Operands& operands, View y) = 0;
  /// Adds to dx.
  virtual void input_gradient(std::span<const FixedLeaf> leaves, const Operands& operands,
                              ConstView dy, View dx) = 0;

  virtual void reduce(const Parts& parts, View y) = 0;

  /// Only a GPU is asked for these two, which take a reduction that `has_like_tables` with no array
  /// for each part. They get all the inputs, and either direction may be left out.
  virtual void gather_joined(const Reduction&, int /*n_active*/, const Operands&, View /*y*/) {}
  /// Adds to each gradient that is not null, in any order.
  virtual void product_gradients(const Reduction&, int /*n_active*/, const Operands&,
                                 ConstView /*dy*/, void* /*gradient*/, View /*dx*/) {}

  /// The type that a network's activations have here when `asked` is asked for, and how many of
  /// them a point keeps on a tape.
  virtual TapeLayout kept_layout(const Network& network, DType real, DType asked) const = 0;
  /// Whether `run_network` takes this job's `fused` encoding, and gains by it.
  virtual bool fuses(const NetworkJob& job) const = 0;
  /// With a scratch that only measures, this takes what it would need and does nothing else.
  virtual void run_network(const NetworkJob& job, Scratch& scratch) = 0;
  virtual void run_weight_norm(const WeightNormJob& job) = 0;
};

/// A GPU sums 64-bit integers: one for each parameter, and a scale for each level.
inline std::size_t deterministic_scatter_bytes(const TableLeaf& leaf) {
  return (leaf.n_params() + leaf.levels.size()) * sizeof(std::int64_t);
}

}  // namespace tinyenc
