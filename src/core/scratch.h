#pragma once

#include <algorithm>
#include <cstdint>

#include "tinyenc/view.h"

namespace tinyenc {

/// Hands out a caller's buffer as a stack. With no buffer it only measures, so that the code that
/// takes scratch and the code that reports its size cannot disagree.
class Scratch {
 public:
  static constexpr std::size_t alignment = 256;

  /// Gives back on leaving a scope all that was taken in it. Work on a stream runs in order, so
  /// the memory may be used again at once.
  class Scope {
   public:
    explicit Scope(Scratch& scratch) : scratch_(scratch), used_(scratch.used_) {}
    ~Scope() { scratch_.used_ = used_; }

   private:
    Scratch& scratch_;
    std::size_t used_;
  };

  /// Its addresses are not null, and must not be read.
  static Scratch measuring() { return Scratch(alignment, true); }
  explicit Scratch(const void* buffer)
      : Scratch(align(reinterpret_cast<std::uintptr_t>(buffer)), false) {}

  bool is_measuring() const { return is_measuring_; }

  void* take(std::size_t n_bytes) {
    const std::uintptr_t address = start_ + used_;
    used_ = align(used_ + n_bytes);
    peak_ = std::max(peak_, used_);
    return reinterpret_cast<void*>(address);
  }

  View take(DType dtype, std::int64_t n_rows, std::int64_t n_columns) {
    return {take(n_rows * n_columns * size_of(dtype)), dtype, n_rows, n_columns};
  }

  /// Enough for a buffer at any address.
  std::size_t peak() const { return peak_ == 0 ? 0 : peak_ + alignment - 1; }

 private:
  Scratch(std::uintptr_t start, bool is_measuring) : start_(start), is_measuring_(is_measuring) {}

  static std::size_t align(std::size_t n) { return (n + alignment - 1) / alignment * alignment; }

  std::uintptr_t start_;
  bool is_measuring_;
  std::size_t used_ = 0, peak_ = 0;
};

}  // namespace tinyenc
