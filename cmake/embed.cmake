# Writes OUTPUT, a C++ file that holds the text of each file in NAMES, from the one of FOLDERS that has
# it. Whole paths would make the command longer than the 8,191 characters that Windows allows.
set(entries "")
foreach(name IN LISTS NAMES)
  foreach(folder IN LISTS FOLDERS)
    if(EXISTS "${folder}/${name}")
      file(READ "${folder}/${name}" text)
    endif()
  endforeach()
  string(APPEND entries "      {\"${name}\", R\"tinyenc(${text})tinyenc\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"cuda/jit/embedded.h\"

std::span<const tinyenc::cuda::EmbeddedFile> tinyenc::cuda::embedded_files() {
  static constexpr EmbeddedFile files[] = {
${entries}  };
  return files;
}
")
