#pragma once

#include "core/backend.h"
#include "cpu/loops.h"

namespace tinyenc::cpu {

/// `operands` has all the inputs, of which the job gets the leaf's own.
FixedJob job_of(const FixedLeaf& leaf, Operands operands);

/// Splits each loop between threads, in ways that never change the order of a sum.
class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int n_threads);

  void clear(void* memory, std::size_t n_bytes) override;
  void gather(const TableLeaf&, int n_active, const Operands&, View y) override;
  void scatter(const TableLeaf&, int n_active, const Operands&, ConstView dy, void* gradient,
               void* scratch) override;
  void input_gradient(const TableLeaf&, int n_active, const Operands&, ConstView dy,
                      View dx) override;
  void evaluate(std::span<const FixedLeaf>, const Operands&, View y) override;
  void input_gradient(std::span<const FixedLeaf>, const Operands&, ConstView dy, View dx) override;
  void reduce(const Parts&, View y) override;
  TapeLayout kept_layout(const Network&, DType real, DType asked) const override;
  bool fuses(const NetworkJob&) const override;
  void run_network(const NetworkJob&, Scratch&) override;
  void run_weight_norm(const WeightNormJob&) override;

 private:
  int n_threads_;
};

}  // namespace tinyenc::cpu
