// What XLA calls, on its own threads, to run a model on its buffers. `tinyenc/jax/_native.py`
// writes the calls.
#pragma once

namespace tinyenc::xla {

struct Frame;

/// Each returns an error of XLA's, or null.
void* run_on_cpu(const Frame* frame);
void* run_on_cuda(const Frame* frame);

}  // namespace tinyenc::xla
