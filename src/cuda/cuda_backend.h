#pragma once

#include "core/backend.h"
#include "cuda/kernels/arguments.h"
#include "cuda/launch/launcher.h"

namespace tinyenc::cuda {

/// Chooses a kernel and a launch shape for each loop. Its members are in launch/.
class CudaBackend final : public Backend {
 public:
  CudaBackend(Launcher& launcher, bool deterministic)
      : launcher_(launcher), deterministic_(deterministic) {}

  void clear(void* memory, std::size_t n_bytes) override { launcher_.clear(memory, n_bytes); }
  void gather(const TableLeaf&, int n_active, const Operands&, View y) override;
  void scatter(const TableLeaf&, int n_active, const Operands&, ConstView dy, void* gradient,
               void* scratch) override;
  void input_gradient(const TableLeaf&, int n_active, const Operands&, ConstView dy,
                      View dx) override;
  const void* sort_points(const TableLeaf&, const Operands&, Scratch&) override;
  void evaluate(std::span<const FixedLeaf>, const Operands&, View y) override;
  void input_gradient(std::span<const FixedLeaf>, const Operands&, ConstView dy, View dx) override;
  void reduce(const Parts&, View y) override;
  void gather_joined(const Reduction&, int n_active, const Operands&, View y) override;
  void product_gradients(const Reduction&, int n_active, const Operands&, ConstView dy,
                         void* gradient, View dx) override;
  TapeLayout kept_layout(const Network&, DType real, DType asked) const override;
  bool fuses(const NetworkJob&) const override;
  void run_network(const NetworkJob&, Scratch&) override;
  void run_weight_norm(const WeightNormJob&) override;

 private:
  Launcher& launcher_;
  bool deterministic_;
};

inline Matrix matrix_of(ConstView view) {
  return {const_cast<void*>(view.data), view.point_stride, view.feature_stride};
}

/// The constant by which a kernel knows the type of an array that may be left out.
inline int type_or_none(ConstView view) { return view.data ? static_cast<int>(view.dtype) : -1; }

/// The most features, a power of two of 16 bytes at most, that every row can move at once.
inline int vector_width(ConstView view) {
  if (view.feature_stride != 1) return 1;
  const std::uint64_t size = size_of(view.dtype);
  const std::uint64_t bits =
      reinterpret_cast<std::uintptr_t>(view.data) | view.point_stride * size | 16;
  return static_cast<int>((bits & -bits) / size);
}

inline Array array_of(ConstView view) {
  const int widest = view.dtype == DType::Float64 ? 2 : 4;
  return {matrix_of(view), vector_width(view) >= widest && view.n_features % 4 == 0};
}

}  // namespace tinyenc::cuda
