// For libFuzzer, with checkpoints as its first inputs. Each input is read as it is, and again with
// the header's length and the checksum mended, so that the reader goes on past them. A file is
// refused, or gives what saves and loads again.
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>

#include "checkpoint/description.h"
#include "checkpoint/drafts.h"

namespace {

using namespace tinyenc;

const std::filesystem::path path =
    std::filesystem::temp_directory_path() / ("tinyenc-fuzz-" + std::to_string(getpid()));

void fill(std::string_view bytes) { std::ofstream(path, std::ios::binary) << bytes; }

/// Gives the message of a refusal.
template <class Read>
std::string attempt(Read read) {
  try {
    read();
    return "";
  } catch (const CheckpointError& error) {
    return error.what();
  }
}

void use(const Module& module) {
  const Model& model = module.model;
  if (module.params().size != model.n_params()) std::abort();
  if (model.n_output_dims() > 1 << 16) return;
  constexpr DType f32 = DType::Float32;
  std::vector<float> x(model.n_input_dims(), 0.3f), y(model.n_output_dims());
  std::vector<std::byte> workspace(model.workspace_size(Operation::Forward, 1, f32, {}));
  model.forward({x.data(), f32, 1, model.n_input_dims()}, module.params(),
                {y.data(), f32, 1, model.n_output_dims()},
                {.workspace = workspace, .n_threads = 1});
}

void read_in_every_way() {
  attempt(
      [] { checkpoint::check_members(checkpoint::Container(path).description(), "convolution"); });
  attempt([] {
    Trainer trainer = load_trainer(path);
    const Model& model = trainer.model();
    std::vector<float> x(model.n_input_dims(), 0.3f), y(model.n_output_dims(), 0.5f);
    trainer.step({{x.data(), DType::Float32, 1, model.n_input_dims()},
                  {y.data(), DType::Float32, 1, model.n_output_dims()}},
                 {.n_threads = 1});
    trainer.hyperparams();
  });
  attempt([] {
    const Field field = load_field(path);
    for (const auto& [name, module] : field.modules) use(module);
    for (const auto& [name, array] : field.arrays) array.floats();
  });
  std::optional<Module> module;
  attempt([&] { module = load_model(path); });
  if (!module) return;
  use(*module);
  const checkpoint::TensorView params{module->values.element, module->values.shape,
                                      module->values.bytes.data()};
  fill("");
  checkpoint::write(path, checkpoint::draft_of({module->model, params, "{}"}));
  const Module again = load_model(path);
  if (again.model.hyperparams() != module->model.hyperparams()) std::abort();
  if (again.values.bytes != module->values.bytes) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  std::string bytes(data, size);
  fill(bytes);
  attempt([] { load_model(path); });

  // The last tensor's offsets end the header, which spaces pad.
  if (const std::size_t last = bytes.find("]}}", bytes.rfind("data_offsets")); last != bytes.npos) {
    const std::uint64_t length = std::min(bytes.find_first_not_of(' ', last + 3), size) - 8;
    std::memcpy(bytes.data(), &length, 8);
    fill(bytes);
  }
  const std::string refusal = attempt([] { read_metadata(path); });
  if (const std::size_t at = refusal.find("CRC-32 "); at + 29 == refusal.size()) {
    const std::size_t place = bytes.find(refusal.substr(at + 7, 8));
    if (place != bytes.npos) fill(bytes.replace(place, 8, refusal.substr(at + 21)));
  }
  read_in_every_way();
  std::filesystem::remove(path);
  return 0;
}
