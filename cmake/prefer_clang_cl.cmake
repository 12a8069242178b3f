# On Windows, picks Visual Studio's clang-cl unless the user has chosen a compiler, so that a plain
# `pip install .` works. This has to run before project().
function(prefer_clang_cl)
  if(NOT CMAKE_HOST_WIN32 OR CMAKE_TOOLCHAIN_FILE OR NOT CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    return()
  endif()

  # Every Visual Studio since 2017 puts vswhere in this folder.
  set(program_files "ProgramFiles(x86)")
  execute_process(
    COMMAND "$ENV{${program_files}}/Microsoft Visual Studio/Installer/vswhere.exe" -latest -utf8
            -products * -requires Microsoft.VisualStudio.Component.VC.Llvm.Clang
            -property installationPath
    OUTPUT_VARIABLE studio OUTPUT_STRIP_TRAILING_WHITESPACE ENCODING UTF8)
  if(NOT studio)
    return()
  endif()

  if(CMAKE_GENERATOR MATCHES "^Visual Studio")
    if(NOT CMAKE_GENERATOR_TOOLSET)
      set(CMAKE_GENERATOR_TOOLSET ClangCL CACHE INTERNAL "Name of generator toolset.")
    endif()
  elseif(DEFINED ENV{VCINSTALLDIR} AND NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
    # Other generators, such as Ninja, find the linker only in a developer's command prompt.
    find_program(CMAKE_CXX_COMPILER clang-cl HINTS "${studio}/VC/Tools/Llvm/x64/bin")
  endif()
endfunction()

prefer_clang_cl()
