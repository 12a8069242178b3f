// Checkpoints, as a C++ program uses them. With --damage, this also tries every truncation and
// every flipped bit of each kind of file.
//
//   checkpoint FOLDER [--damage]
#include <tinyenc/checkpoint.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <functional>
#include <sstream>

#include "expect.h"

namespace {

using namespace tinyenc;
namespace fs = std::filesystem;
constexpr DType f32 = DType::Float32;

constexpr std::string_view grid =
    R"({"otype": "HashGrid", "n_levels": 2, "log2_hashmap_size": 3, "base_resolution": 2})";
const std::string config = R"({"encoding": )" + std::string(grid) + R"(,
  "network": {"n_neurons": 16, "n_hidden_layers": 0}, "loss": {"otype": "L2"},
  "optimizer": {"otype": "EMA", "nested": {"otype": "SGD"}}})";

std::string bytes_in(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

Module initialised(const Model& model) {
  std::vector<float> values(model.n_params());
  model.init_params(values);
  return {model, Array::of(values)};
}

template <class Value>
Array array_of(Element element, const std::vector<Value>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {element, {values.size()}, {bytes.begin(), bytes.end()}};
}

Field small_field() {
  const Model harmonics(Encoding(3, R"({"otype": "SphericalHarmonics"})"));
  Field field{{{"nerf.density", initialised(Model(Encoding(2, grid)))}, {"é \"\\", {harmonics}}},
              {{"box", Array::of(std::vector<float>{0, 0, 1, 2})},
               {"count", array_of<std::int64_t>(Element::Int64, {-3})}},
              R"({"scene": "a fox\u000a"})"};
  field.arrays["box"].shape = {2, 2};
  field.modules.at("nerf.density").metadata = R"({"level":1})";
  return field;
}

void take_steps(Trainer& trainer, int count) {
  const float x[] = {0.1f, 0.2f, 0.7f, 0.9f}, target[] = {1, -1};
  for (int i = 0; i < count; ++i) trainer.step({{x, f32, 2, 2}, {target, f32, 2, 1}});
}

void test_a_model(const fs::path& path) {
  const Module module = initialised(Model(2, 1, config));
  save(path, module.model, module.params(), "{ \"step\" :\n[1, \"a b\"] }");
  const Module loaded = load_model(path);
  EXPECT(loaded.model.hyperparams() == module.model.hyperparams());
  EXPECT(loaded.values.bytes == module.values.bytes && loaded.params().dtype == f32);
  EXPECT(loaded.metadata == R"({"step":[1,"a b"]})" && read_metadata(path) == loaded.metadata);
  EXPECT_ERROR(CheckpointError, path.string() + ": key: 'a' was given", load_model(path, "a"));
  EXPECT_ERROR(CheckpointError, "no field", load_field(path));
  EXPECT_ERROR(CheckpointError, "no state of an optimizer", load_trainer(path));
}

void test_a_field(const fs::path& path) {
  const Field field = small_field();
  save(path, field);
  const Field loaded = load_field(path);
  EXPECT(loaded.modules.size() == 2 && loaded.arrays.size() == 2);
  EXPECT(loaded.arrays.at("box").shape == std::vector<std::uint64_t>{2, 2});
  EXPECT(loaded.arrays.at("box").floats() == std::vector<float>{0, 0, 1, 2});
  EXPECT(loaded.arrays.at("count").floats() == std::vector<float>{-3});
  EXPECT(loaded.modules.at("é \"\\").model.n_output_dims() == 16);
  for (const char* key : {"nerf.density", "density", "density.params"}) {
    EXPECT(load_model(path, key).values.bytes == field.modules.at("nerf.density").values.bytes);
  }
  EXPECT(load_model(path, "density").metadata == R"({"level":1})");
  EXPECT_ERROR(CheckpointError, "several modules; choose with key= from\n  nerf.density: 2 -> 4",
               load_model(path));
  EXPECT_ERROR(CheckpointError, "no module named 'box'", load_model(path, "box"));
}

void test_a_trainer(const fs::path& path) {
  Trainer straight(2, 1, config, {.network_dtype = DType::BFloat16});
  take_steps(straight, 3);
  save(path, straight);
  Trainer resumed = load_trainer(path);
  EXPECT(resumed.n_steps() == 3 && resumed.options().network_dtype == DType::BFloat16);
  EXPECT(load_trainer(path, cpu_device, f32).options().network_dtype == f32);
  const Array inferred = load_model(path).values;
  EXPECT(!std::memcmp(inferred.bytes.data(), straight.data("inference_params"),
                      inferred.bytes.size()));
  take_steps(straight, 2);
  take_steps(resumed, 2);
  save(path, straight);
  const std::string expected = bytes_in(path);
  save(path, resumed);
  EXPECT(bytes_in(path) == expected);
}

void test_half_precision() {
  const std::vector<std::uint16_t> bits = {0x3c00, 0xc100, 0x0001, 0x7bff, 0xfc00, 0x7e00};
  const std::vector<float> half = array_of(Element::Float16, bits).floats();
  EXPECT(half[0] == 1 && half[1] == -2.5f && half[2] == 0x1p-24f && half[3] == 65504);
  EXPECT(half[4] == -INFINITY && std::isnan(half[5]));
  EXPECT(array_of(Element::BFloat16, bits).floats()[1] == -8);
}

void test_wrong_arguments_write_nothing(const fs::path& path) {
  using Wrong = std::invalid_argument;
  const Module module = initialised(Model(Encoding(2, grid)));
  const Model& model = module.model;
  save(path, model, module.params());
  const std::string before = bytes_in(path);
  const std::string deep = "{\"a\":" + std::string(65, '[') + std::string(65, ']') + "}";
  for (const std::string metadata :
       {"", "[]", "{} {}", "{\"a\":NaN}", "{\"a\":\"\xff\"}", &deep[0]}) {
    EXPECT_ERROR(Wrong, "metadata: expected", save(path, model, module.params(), metadata));
  }
  EXPECT_ERROR(Wrong, "params: expected the shape (32,), got (0,)", save(path, model, {}));
  EXPECT_ERROR(Wrong, "a null pointer", save(path, model, {nullptr, f32, 32}));
  EXPECT_ERROR(Wrong, "a module or an array", save(path, Field{}));
  EXPECT_ERROR(Wrong, "printable text", save(path, Field{{{"a\n", module}}}));
  EXPECT_ERROR(Wrong, "name of the module", save(path, Field{{{"a", module}}, {{"a.params", {}}}}));
  EXPECT_ERROR(Wrong, "the bytes of 2 float32",
               save(path, Field{{}, {{"a", {Element::Float32, {2}}}}}));
  EXPECT(bytes_in(path) == before);
  const fs::path nowhere = path.parent_path() / "missing" / "model";
  EXPECT_ERROR(fs::filesystem_error, nowhere.string(), save(nowhere, model, module.params()));
  EXPECT_ERROR(fs::filesystem_error, nowhere.string(), load_model(nowhere));
  EXPECT_ERROR(CheckpointError, "got a folder", load_model(path.parent_path()));
  std::ofstream(path) << "PK\x03\x04 is how PyTorch's files start";
  EXPECT_ERROR(CheckpointError, "tinyenc convert", load_model(path));
}

void test_every_damage(const fs::path& path, const std::function<void()>& load) {
  const std::string whole = bytes_in(path);
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  for (std::size_t place = 0; place < whole.size(); ++place) {
    for (int bit = 0; bit < 8; ++bit) {
      file.seekp(place).put(whole[place] ^ 1 << bit).flush();
      EXPECT_ERROR(CheckpointError, "", load());
    }
    file.seekp(place).put(whole[place]).flush();
  }
  load();
  file.seekp(whole.size()).put(0).flush();
  EXPECT_ERROR(CheckpointError, "follow its last tensor", load());
  for (std::size_t size = whole.size(); size-- > 0;) {
    fs::resize_file(path, size);
    EXPECT_ERROR(CheckpointError, "cut short", load());
  }
  std::cout << path.filename().string() << ": " << whole.size() << " truncations, "
            << 8 * whole.size() << " flipped bits\n";
}

/// A trainer's file is a model's with more in it. Both files are small, since a bit costs a load.
void test_every_damage_of_every_kind(const fs::path& folder) {
  const fs::path field = folder / "field", trainer = folder / "trainer";
  save(field, small_field());
  test_every_damage(field, [&] { load_field(field); });
  Trainer run(2, 1, R"({"encoding": null, "network": {"n_hidden_layers": 0},
                        "loss": {}, "optimizer": {"otype": "SGD"}})");
  take_steps(run, 1);
  save(trainer, run);
  test_every_damage(trainer, [&] { load_trainer(trainer); });
}

}  // namespace

int main(int argc, char** argv) {
  const fs::path folder = argv[1];
  test_half_precision();
  test_wrong_arguments_write_nothing(folder / "model");
  test_a_model(folder / "model");
  test_a_field(folder / "field");
  test_a_trainer(folder / "trainer");
  if (argc > 2) test_every_damage_of_every_kind(folder);
  return n_failures > 0;
}
