# Writes OUTPUT, a C++ file that holds the text of each file in FILES under its name in NAMES.
set(entries "")
foreach(name path IN ZIP_LISTS NAMES FILES)
  file(READ "${path}" text)
  string(APPEND entries "      {\"${name}\", R\"tinyenc(${text})tinyenc\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"cuda/jit/embedded.h\"

std::span<const tinyenc::cuda::EmbeddedFile> tinyenc::cuda::embedded_files() {
  static constexpr EmbeddedFile files[] = {
${entries}  };
  return files;
}
")
