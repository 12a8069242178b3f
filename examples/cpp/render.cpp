// Loads an image that `tinyenc fit` has learned, and draws it on the CPU or on a GPU.
//
//   render out/fit.safetensors out/fit.ppm [--cuda]
#include <tinyenc/checkpoint.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "on_gpu.h"

namespace {

constexpr std::int64_t max_side = 1 << 15;
constexpr std::int64_t pixels_at_once = 1 << 20;

struct Size {
  std::int64_t width, height;
};

/// `tinyenc fit` notes in the metadata what it has fitted.
Size size_of_image(const tinyenc::Module& module) {
  const nlohmann::json fit =
      nlohmann::json::parse(module.metadata).value("tinyenc.fit", nlohmann::json::object());
  if (fit.value("kind", "") != "image" || module.model.n_input_dims() != 2) {
    throw std::runtime_error("expected the checkpoint of an image, from `tinyenc fit`");
  }
  const Size size{fit.at("shape").at(1), fit.at("shape").at(0)};
  if (std::min(size.width, size.height) < 1 || std::max(size.width, size.height) > max_side) {
    throw std::runtime_error("expected an image with sides from 1 to " + std::to_string(max_side));
  }
  return size;
}

/// The centres of some pixels, counted row by row, in the unit square.
std::vector<float> pixel_centres(Size size, std::int64_t first, std::int64_t count) {
  std::vector<float> x;
  for (std::int64_t i = first; i < first + count; ++i) {
    x.push_back((i % size.width + 0.5) / size.width);
    x.push_back((i / size.width + 0.5) / size.height);
  }
  return x;
}

Evaluate on_cpu(const tinyenc::Module& module) {
  return [&module](const std::vector<float>& x) {
    constexpr auto f32 = tinyenc::DType::Float32;
    const tinyenc::Model& model = module.model;
    const std::int64_t n_points = std::ssize(x) / model.n_input_dims();
    std::vector<float> y(n_points * model.n_output_dims());
    std::vector<std::byte> workspace(model.workspace_size(tinyenc::Operation::Forward, n_points,
                                                          f32, tinyenc::GradientMode::Ignore));
    model.forward({x.data(), f32, n_points, model.n_input_dims()}, module.params(),
                  {y.data(), f32, n_points, model.n_output_dims()}, {.workspace = workspace});
    return y;
  };
}

/// Three outputs are colours. Of any other number, the first is drawn in grey.
void write_ppm(std::ostream& file, Size size, std::int64_t n_outputs, const Evaluate& evaluate) {
  file << "P6\n" << size.width << ' ' << size.height << "\n255\n";
  const std::int64_t n_pixels = size.width * size.height;
  for (std::int64_t first = 0; first < n_pixels; first += pixels_at_once) {
    const std::int64_t count = std::min(pixels_at_once, n_pixels - first);
    const std::vector<float> y = evaluate(pixel_centres(size, first, count));
    for (std::int64_t i = 0; i < 3 * count; ++i) {
      const float value = y[n_outputs == 3 ? i : i / 3 * n_outputs];
      file.put(static_cast<char>(std::lrint(255 * std::fmin(std::fmax(value, 0.f), 1.f))));
    }
  }
}

void render(const std::filesystem::path& checkpoint, const std::filesystem::path& output,
            bool wants_gpu) {
  if (output.extension() != ".ppm") throw std::runtime_error("expected a name that ends in .ppm");
  const tinyenc::Module module = tinyenc::load_model(checkpoint);
  const Size size = size_of_image(module);
#ifdef WITH_CUDA
  const Evaluate evaluate = wants_gpu ? on_gpu(module) : on_cpu(module);
#else
  if (wants_gpu) throw std::runtime_error("this example was built without a CUDA toolkit");
  const Evaluate evaluate = on_cpu(module);
#endif
  // An older picture stays until all of this one is drawn.
  std::stringstream picture;
  write_ppm(picture, size, module.model.n_output_dims(), evaluate);
  std::ofstream file(output, std::ios::binary);
  if (!(file << picture.view()).flush())
    throw std::runtime_error("cannot write " + output.string());
  std::cout << "Drew " << size.width << " x " << size.height << " pixels in " << output.string()
            << ".\n";
}

}  // namespace

int main(int argc, char** argv) {
  const bool wants_gpu = argc == 4 && argv[3] == std::string_view("--cuda");
  if (argc != 3 && !wants_gpu) {
    std::cerr << "usage: render CHECKPOINT IMAGE.ppm [--cuda]\n";
    return 2;
  }
  tinyenc::set_log_callback([](tinyenc::Severity severity, std::string_view message) {
    if (severity >= tinyenc::Severity::Warning) std::cerr << "warning: " << message << '\n';
  });
  try {
    render(argv[1], argv[2], wants_gpu);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
