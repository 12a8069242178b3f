// The memory layout of a call through XLA's foreign function interface, as far as we read it.
//
// Stating it here lets tinyenc build without jaxlib. XLA only ever appends to these records, and it
// refuses a handler whose version it no longer serves. A test holds each offset and number against
// the header of the installed jaxlib.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tinyenc::xla {

inline constexpr int major_version = 0, minor_version = 3;

inline constexpr int metadata_query = 1;
inline constexpr int invalid_argument = 3, internal_error = 13;
inline constexpr int float16 = 10, float32 = 11, float64 = 12, bfloat16 = 16;

/// What nearly every record starts with.
struct Head {
  std::size_t size;
  void* extension = nullptr;
};

struct Text {
  const char* characters;
  std::size_t length;
};

struct Scalar {
  int type;
  const void* value;
};

struct Buffer {
  Head head;
  int type;
  void* data;
  std::int64_t rank;
  const std::int64_t* shape;
};

struct Buffers {
  Head head;
  std::int64_t count;
  const int* kinds;
  const Buffer* const* items;
};

struct Attributes {
  Head head;
  std::int64_t count;
  const int* kinds;
  const Text* const* names;
  const void* const* values;
};

struct Version {
  Head head;
  int major_number, minor_number;
};

struct NewError {
  Head head;
  const char* message;
  int code;
};

/// A question about the running call, whose answer XLA fills in.
template <class Answer>
struct Question {
  Head head;
  void* context;
  Answer answer;
};

/// XLA's own functions. Each returns an error, or null.
struct Services {
  Head head;
  Version version;
  const void* internals;
  void* (*new_error)(NewError*);
  void* unused_before_stream[3];
  void* (*stream)(Question<void*>*);
  void* unused_before_device[12];
  void* (*device)(Question<std::int32_t>*);
};

struct Frame {
  Head head;
  const Services* services;
  void* context;
  int stage;
  Buffers operands, results;
  Attributes attributes;
};

struct Metadata {
  std::size_t size;
  Version version;
  std::uint32_t traits;
};

/// The extension of a frame that asks a handler about itself, and not to run.
struct MetadataQuery {
  std::size_t size;
  int kind;
  void* next;
  Metadata* metadata;
};

}  // namespace tinyenc::xla
