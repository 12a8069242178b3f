# What `cmake --install` gives a C++ project: find_package(tinyenc) and tinyenc::tinyenc.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(tinyenc::tinyenc ALIAS tinyenc)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tinyenc)
install(TARGETS tinyenc EXPORT tinyenc-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tinyenc TYPE INCLUDE PATTERN math EXCLUDE)
install(EXPORT tinyenc-targets NAMESPACE tinyenc:: DESTINATION ${package_dir})

write_basic_package_version_file(tinyenc-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/tinyenc-config.cmake ${PROJECT_BINARY_DIR}/tinyenc-config-version.cmake
        DESTINATION ${package_dir})
