// Loads what `tinyenc export` wrote, and encodes the points on standard input, one a line.
//
//   echo 0.25 0.5 | evaluate out/slang/encoding.json [--cuda]
#include <tinyenc/encoding.h>
#include <tinyenc/log.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <nlohmann/json.hpp>
#include <sstream>

#include "on_gpu.h"

namespace {

std::ifstream open(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  return file;
}

std::vector<float> read_params(const std::filesystem::path& path, std::uint64_t count) {
  const std::uint64_t n_bytes = count * sizeof(float), found = std::filesystem::file_size(path);
  if (found != n_bytes) {
    throw std::runtime_error(path.string() + ": expected " + std::to_string(n_bytes) +
                             " bytes, got " + std::to_string(found));
  }
  std::vector<float> params(count);
  open(path).read(reinterpret_cast<char*>(params.data()), n_bytes);
  return params;
}

std::vector<float> read_points(std::int64_t n_dims) {
  std::vector<float> x;
  for (std::string line; std::getline(std::cin >> std::ws, line);) {
    std::istringstream words(line);
    const std::vector<float> point(std::istream_iterator<float>(words), {});
    if (std::ssize(point) != n_dims || !words.eof()) {
      throw std::runtime_error("expected " + std::to_string(n_dims) + " numbers, got: " + line);
    }
    x.insert(x.end(), point.begin(), point.end());
  }
  return x;
}

std::vector<float> encode_on_cpu(const tinyenc::Encoding& encoding,
                                 const std::vector<float>& params, const std::vector<float>& x) {
  constexpr auto f32 = tinyenc::DType::Float32;
  const std::int64_t n_points = std::ssize(x) / encoding.n_input_dims();
  std::vector<float> y(n_points * encoding.n_output_dims());
  std::vector<std::byte> workspace(encoding.workspace_size(tinyenc::Operation::Forward, n_points,
                                                           f32, tinyenc::GradientMode::Ignore));
  encoding.forward({x.data(), f32, n_points, encoding.n_input_dims()},
                   {params.data(), f32, params.size()},
                   {y.data(), f32, n_points, encoding.n_output_dims()}, {.workspace = workspace});
  return y;
}

void evaluate(const std::filesystem::path& path, bool wants_gpu) {
  const nlohmann::json description = nlohmann::json::parse(open(path));
  const tinyenc::Encoding encoding(description.at("n_input_dims"), description.at("config").dump(),
                                   {.alignment = description.at("alignment")});
  const std::string file = description.at("params").at("file");
  const std::vector<float> params = read_params(path.parent_path() / file, encoding.n_params());

#ifdef WITH_CUDA
  const auto encode = wants_gpu ? encode_on_gpu : encode_on_cpu;
#else
  if (wants_gpu) throw std::runtime_error("this example was built without a CUDA toolkit");
  const auto encode = encode_on_cpu;
#endif
  const std::vector<float> y = encode(encoding, params, read_points(encoding.n_input_dims()));

  std::cout.precision(9);
  for (std::int64_t i = 0; i < std::ssize(y); ++i) {
    std::cout << y[i] << ((i + 1) % encoding.n_output_dims() == 0 ? '\n' : ' ');
  }
}

}  // namespace

int main(int argc, char** argv) {
  const bool wants_gpu = argc == 3 && argv[2] == std::string_view("--cuda");
  if (argc != 2 && !wants_gpu) {
    std::cerr << "usage: evaluate DESCRIPTION.json [--cuda] < POINTS\n";
    return 2;
  }
  tinyenc::set_log_callback([](tinyenc::Severity severity, std::string_view message) {
    if (severity >= tinyenc::Severity::Warning) std::cerr << message << '\n';
  });
  try {
    evaluate(argv[1], wants_gpu);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
