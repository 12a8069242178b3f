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

struct Image {
  std::int64_t width, height;
  float black, white;
};

/// `tinyenc fit` notes in the metadata what it has fitted.
Image image_of(const tinyenc::Module& module) {
  const nlohmann::json fit =
      nlohmann::json::parse(module.metadata).value("tinyenc.fit", nlohmann::json::object());
  if (fit.value("kind", "") != "image" || module.model.n_input_dims() != 2) {
    throw std::runtime_error("expected the checkpoint of an image, from `tinyenc fit`");
  }
  if (!fit.value("in_data_units", false)) {
    throw std::runtime_error("this fit is of version 0.2.0; pass it through `tinyenc convert`");
  }
  const Image image{fit.at("shape").at(1), fit.at("shape").at(0), fit.at("black"), fit.at("white")};
  if (std::min(image.width, image.height) < 1 || std::max(image.width, image.height) > max_side) {
    throw std::runtime_error("expected an image with sides from 1 to " + std::to_string(max_side));
  }
  return image;
}

/// The columns and the rows of some pixels, which are counted row by row.
std::vector<float> pixels(Image image, std::int64_t first, std::int64_t count) {
  std::vector<float> x;
  for (std::int64_t i = first; i < first + count; ++i) {
    x.push_back(i % image.width);
    x.push_back(i / image.width);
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

/// The first three outputs are colours. Of fewer, the first is drawn in grey.
void write_ppm(std::ostream& file, Image image, std::int64_t n_outputs, const Evaluate& evaluate) {
  file << "P6\n" << image.width << ' ' << image.height << "\n255\n";
  const std::int64_t n_pixels = image.width * image.height;
  for (std::int64_t first = 0; first < n_pixels; first += pixels_at_once) {
    const std::int64_t count = std::min(pixels_at_once, n_pixels - first);
    const std::vector<float> y = evaluate(pixels(image, first, count));
    for (std::int64_t i = 0; i < 3 * count; ++i) {
      const float value = y[i / 3 * n_outputs + (n_outputs < 3 ? 0 : i % 3)];
      const float shown = (value - image.black) * (255 / (image.white - image.black));
      file.put(static_cast<char>(std::lrint(std::fmin(std::fmax(shown, 0.f), 255.f))));
    }
  }
}

void render(const std::filesystem::path& checkpoint, const std::filesystem::path& output,
            bool wants_gpu) {
  if (output.extension() != ".ppm") throw std::runtime_error("expected a name that ends in .ppm");
  const tinyenc::Module module = tinyenc::load_model(checkpoint);
  const Image image = image_of(module);
#ifdef WITH_CUDA
  const Evaluate evaluate = wants_gpu ? on_gpu(module) : on_cpu(module);
#else
  if (wants_gpu) throw std::runtime_error("this example was built without a CUDA toolkit");
  const Evaluate evaluate = on_cpu(module);
#endif
  // An older picture stays until all of this one is drawn.
  std::stringstream picture;
  write_ppm(picture, image, module.model.n_output_dims(), evaluate);
  std::ofstream file(output, std::ios::binary);
  if (!(file << picture.view()).flush())
    throw std::runtime_error("cannot write " + output.string());
  std::cout << "Drew " << image.width << " x " << image.height << " pixels in " << output.string()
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
