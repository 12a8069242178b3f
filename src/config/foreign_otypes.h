// The otypes that only other programs have. Their configs are not misspelt.
#pragma once

namespace tinyenc::config {

struct ForeignOtype {
  const char* name;
  const char* origin;
  const char* remedy;
};

inline constexpr ForeignOtype foreign_otypes[] = {
    {"Shampoo", "an optimizer of tiny-cuda-nn", R"("Adam" is the usual choice)"},
    {"Takikawa", "instant-ngp's own encoding, on the octree of a mesh",
     R"("HashGrid" needs no octree)"},
    {"TrainableBuffer", "instant-ngp's own storage for environment and distortion maps",
     R"(the nearest is a "DenseGrid" of one level)"},
    {"NerfNetwork", "instant-ngp's own pair of networks",
     R"(build "network" and "rgb_network" as two models)"},
    {"ProgressiveBandHashGrid", "an encoding of threestudio and instant-nsr-pl",
     R"(use "HashGrid", and raise max_level during training)"},
    {"ProgressiveBandFrequency", "threestudio's own encoding", R"(the nearest is "Frequency")"},
    {"VanillaFrequency", "instant-nsr-pl's own encoding", R"(the nearest is "Frequency")"},
    {"SequentialGrid", "an encoding that SUDS adds to tiny-cuda-nn",
     R"(the nearest is "HashGrid")"},
    {"VanillaMLP", "a network of threestudio and instant-nsr-pl", R"(the nearest is "CutlassMLP")"},
    {"SphereInitVanillaMLP", "threestudio's own network",
     R"(the nearest is "CutlassMLP" with the initialization "Sphere")"},
    {"CutlassResNet", "a network of early versions of tiny-cuda-nn",
     R"(the nearest is "CutlassMLP" with "skips")"},
    {"ResNet", "a network of early versions of tiny-cuda-nn",
     R"(the nearest is "CutlassMLP" with "skips")"},
};

}  // namespace tinyenc::config
