#include "bindings/xla_handlers.h"

#include <functional>
#include <map>
#include <mutex>
#include <numeric>
#include <stdexcept>
#include <tuple>

#include "api/calls.h"
#include "api/origin.h"
#include "bindings/xla_abi.h"
#include "platform/process.h"

namespace tinyenc::xla {
namespace {

std::string_view text_of(const Text& text) { return {text.characters, text.length}; }

DType dtype_of(const Buffer& buffer) {
  if (buffer.type == float16) return DType::Float16;
  if (buffer.type == bfloat16) return DType::BFloat16;
  if (buffer.type == float32) return DType::Float32;
  if (buffer.type == float64) return DType::Float64;
  throw std::invalid_argument("expected an array of floating-point numbers");
}

/// The attributes of a call, and its arrays. An integer attribute gives each array's place among
/// the operands and then the results.
class CallOperands {
 public:
  explicit CallOperands(const Frame& frame) : frame_(frame) {}

  template <class Number>
  std::optional<Number> number(std::string_view name) const {
    const auto* scalar = static_cast<const Scalar*>(find(name));
    return scalar ? std::optional(*static_cast<const Number*>(scalar->value)) : std::nullopt;
  }
  std::int64_t integer(std::string_view name) const { return number<std::int64_t>(name).value(); }
  std::string_view text(std::string_view name) const {
    const auto* found = static_cast<const Text*>(find(name));
    return found ? text_of(*found) : "";
  }

  const Buffer* buffer(std::string_view name) const {
    const auto place = number<std::int64_t>(name);
    if (!place) return nullptr;
    const std::int64_t n_operands = frame_.operands.count;
    return *place < n_operands ? frame_.operands.items[*place]
                               : frame_.results.items[*place - n_operands];
  }
  void* address(std::string_view name) const {
    const Buffer* found = buffer(name);
    return found ? found->data : nullptr;
  }
  /// All the axes before the last count as points.
  std::optional<View> view(std::string_view name) const {
    const Buffer* found = buffer(name);
    if (!found) return {};
    const std::int64_t* last = found->shape + found->rank - 1;
    const auto n_points = std::accumulate(found->shape, last, std::int64_t{1}, std::multiplies());
    return View{found->data, dtype_of(*found), n_points, *last};
  }

 private:
  const void* find(std::string_view name) const {
    const Attributes& all = frame_.attributes;
    for (std::int64_t i = 0; i < all.count; ++i) {
      if (text_of(*all.names[i]) == name) return all.values[i];
    }
    return nullptr;
  }

  const Frame& frame_;
};

/// A call spells its model out, so that a compiled program can be cached and used by another
/// process. An alignment of 0 marks a model with a network.
const Model& model_of(const CallOperands& operands) {
  using Key = std::tuple<std::int64_t, std::int64_t, std::int64_t, std::string, bool>;
  static std::mutex mutex;
  static auto& models = *new std::map<Key, Model>;  // XLA's threads outlive `main`.

  const Key key{operands.integer("n_inputs"), operands.integer("n_outputs"),
                operands.integer("alignment"), operands.text("config"),
                operands.number<std::int64_t>("from_origin").has_value()};
  const std::lock_guard lock(mutex);
  if (const auto found = models.find(key); found != models.end()) return found->second;
  const auto& [n_inputs, n_outputs, alignment, config, is_from_origin] = key;
  const Model model = alignment ? Model(Encoding(n_inputs, config, {.alignment = alignment}))
                                : Model(n_inputs, n_outputs, config);
  return models.emplace(key, is_from_origin ? from_origin(model) : model).first->second;
}

void run_model(const CallOperands& operands, int device, void* stream) {
  const View params = operands.view("params").value();
  const Request request{
      .operation = static_cast<Operation>(operands.integer("operation")),
      .x = operands.view("x").value(),
      .params = {params.data, params.dtype, static_cast<std::uint64_t>(params.n_features),
                 operands.address("dparams"),
                 operands.buffer("dparams") ? GradientMode::Overwrite : GradientMode::Ignore},
      .direction = {operands.view("along_x"), operands.address("along_params")},
      .dy = operands.view("dy").value_or(View{}),
      .y = operands.view("y"),
      .dx = operands.view("dx")};
  const Buffer& workspace = *operands.buffer("workspace");
  const Call call{.device = device,
                  .stream = stream,
                  .workspace = {static_cast<std::byte*>(workspace.data),
                                static_cast<std::size_t>(workspace.shape[0])},
                  .max_level = operands.number<float>("max_level"),
                  .deterministic = operands.integer("deterministic") != 0,
                  .network_dtype = static_cast<DType>(operands.integer("network_dtype")),
                  .loss_scale = operands.number<float>("loss_scale").value(),
                  .tape = operands.view("tape").value_or(View{})};
  if (device == cpu_device) {  // XLA gives every call fresh memory.
    platform::advise_huge_pages(call.workspace.data(), call.workspace.size());
    for (const char* name : {"y", "dparams"}) {
      if (const auto result = operands.view(name)) {
        const auto n_values = result->n_points * result->n_features;
        platform::advise_huge_pages(result->data, n_values * size_of(result->dtype));
      }
    }
  }
  run(model_of(operands), request, call);
}

void* handle(const Frame& frame, bool is_on_gpu) {
  const auto* query = static_cast<const MetadataQuery*>(frame.head.extension);
  if (query && query->kind == metadata_query) {
    query->metadata->version = {{sizeof(Version)}, major_version, minor_version};
    query->metadata->traits = 0;
    return nullptr;
  }

  Question<void*> stream{{sizeof stream}, frame.context, nullptr};
  Question<std::int32_t> device{{sizeof device}, frame.context, cpu_device};
  if (is_on_gpu) {
    if (void* error = frame.services->stream(&stream)) return error;
    if (void* error = frame.services->device(&device)) return error;
  }
  try {
    run_model(CallOperands(frame), device.answer, stream.answer);
    return nullptr;
  } catch (const std::exception& problem) {
    const bool is_invalid = dynamic_cast<const std::invalid_argument*>(&problem);
    NewError error{{sizeof error}, problem.what(), is_invalid ? invalid_argument : internal_error};
    return frame.services->new_error(&error);
  }
}

}  // namespace

void* run_on_cpu(const Frame* frame) { return handle(*frame, false); }
void* run_on_cuda(const Frame* frame) { return handle(*frame, true); }

}  // namespace tinyenc::xla
