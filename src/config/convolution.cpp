#include <algorithm>

#include "config/family.h"

namespace tinyenc::config {
namespace {

void read_offset(Reader& reader, bool align_corners) {
  const auto offset =
      reader.reals({.key = "offset",
                    .about = "Added to the position in the filter: x, y and z, in cells.",
                    .takes_null = true},
                   3);
  if (std::ranges::count(offset.value, 0.f) == std::ssize(offset.value)) return;
  if (align_corners) {
    reader.warn(offset.key, "has no effect unless align_corners is false");
  } else {
    reader.keep(offset);
  }
}

void read_convolution(Reader& reader) {
  reader.read_otype(convolution_family().otype_field());
  if (!reader.ok()) return;
  const auto keep_choice = [&](const char* key, std::vector<Choice> choices, const char* about) {
    // Where our default is "None", Open3D's is Python's None.
    const char* fallback = choices.front().name;
    reader.keep(reader.choice({.key = key,
                               .about = about,
                               .fallback = fallback,
                               .choices = choices,
                               .takes_null = fallback == std::string_view("None")}));
  };

  const Numbers size(reader, Numbers::Integer,
                     {.key = "kernel_size",
                      .about = "The cells of the filter along each axis, or along z, y and x.",
                      .fallback = 4,
                      .low = 1,
                      .high = 64,
                      .type = "sizes"});
  size.check_length(reader, 3, "axis");
  reader.keep(size.setting());
  const auto extent = reader.real({.key = "extent",
                                   .about = "The diameter of the filter, unless a call gives one.",
                                   .bounds = Bounds::Positive});
  if (extent.is_given) reader.keep(extent);
  keep_choice("coordinate_mapping",
              {{"ball_to_cube_radial"}, {"ball_to_cube_volume_preserving"}, {"identity"}},
              "How the ball around a point is laid onto the filter's cube.");
  keep_choice("interpolation", {{"linear"}, {"linear_border"}, {"nearest_neighbor"}},
              "How the filter is sampled. With linear_border it fades to zero outside.");
  read_offset(reader,
              keep_boolean(reader, "align_corners", true,
                           "Puts the outer cells' centres on the extent, not their faces."));
  keep_boolean(reader, "normalize", true,
               "Divides by the count of neighbours, or the sum of the window.");
  keep_choice("window_function", {{"None"}, {"Poly6"}},
              "The weight of a neighbour at the normalised distance x. Poly6 is max(0, 1 - x)^3.");
  keep_choice("radius_search_metric", {{"L2"}, {"L1"}, {"Linf"}},
              "The distance that the search and the window use.");
  keep_boolean(reader, "radius_search_ignore_query_points", false,
               "Makes the search leave out points that coincide.");
  keep_boolean(reader, "use_dense_layer_for_center", false,
               "Adds a linear map of a point's own features.");
  keep_boolean(reader, "use_bias", true, "Adds a learned value to each output channel.");
  keep_choice("activation", activations(), "The activation of the output.");
  reader.keep(reader.integer({.key = "max_temp_mem_MB",
                              .about = "The most scratch memory to take, in MiB.",
                              .fallback = 64,
                              .high = 1 << 20}));
  keep_boolean(reader, "allow_tf32", false,
               "Lets a GPU's matrix products round their factors to 10 bits.");
  reader.warn_of_unread_keys();
}

}  // namespace

const Family& convolution_family() {
  static const Family family{
      .name = "convolution",
      .otypes = {{{"ContinuousConv"}, "Gathers neighbours through a filter on each output point."},
                 {{"ContinuousConvTranspose"}, "Spreads each input point through a filter on it."}},
      .default_otype = "ContinuousConv",
      .read = read_convolution};
  return family;
}

}  // namespace tinyenc::config
