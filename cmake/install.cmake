# Installs the libraries, the headers, the notices, and the files for find_package and pkg-config.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS ${normops_libraries} EXPORT normops
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES cmake/third-party-notices.txt TYPE DOC)

set(config_dir "${CMAKE_INSTALL_LIBDIR}/cmake/normops")
set(version_file "${PROJECT_BINARY_DIR}/normopsConfigVersion.cmake")
write_basic_package_version_file("${version_file}" COMPATIBILITY SameMajorVersion)
install(EXPORT normops NAMESPACE normops:: FILE normopsTargets.cmake DESTINATION "${config_dir}")
# For a parent project that exports its own targets from the build tree.
export(EXPORT normops NAMESPACE normops:: FILE "${PROJECT_BINARY_DIR}/normopsTargets.cmake")
install(FILES cmake/normopsConfig.cmake "${version_file}" DESTINATION "${config_dir}")

# normops.pc finds the prefix from its own place, so an installation can be moved. An absolute
# libdir rules that out: the prefix is then written in, at install time, when --prefix is known.
if(IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}")
  set(pc_prefix "@absolute_prefix@")
else()
  set(up /)
  cmake_path(RELATIVE_PATH up BASE_DIRECTORY "/${CMAKE_INSTALL_LIBDIR}/pkgconfig")
  set(pc_prefix "\${pcfiledir}/${up}")
endif()
cmake_path(APPEND pc_libdir "\${prefix}" "${CMAKE_INSTALL_LIBDIR}")
cmake_path(APPEND pc_includedir "\${prefix}" "${CMAKE_INSTALL_INCLUDEDIR}")
list(TRANSFORM normops_private_libraries PREPEND -l REGEX "^[a-z]+$" OUTPUT_VARIABLE pc_private)
list(JOIN pc_private " " pc_private)
set(pc_public "")
if(NOT normops IN_LIST normops_libraries) # every client is then a static one
  set(pc_public " ${pc_private}")
endif()

set(pc_file "${PROJECT_BINARY_DIR}/normops.pc")
configure_file(cmake/normops.pc.in "${pc_file}.in" @ONLY)
# The file is removed afterwards, since after `sudo cmake --install` it would belong to root.
install(CODE "get_filename_component(absolute_prefix \"\${CMAKE_INSTALL_PREFIX}/\" ABSOLUTE)
              configure_file(\"${pc_file}.in\" \"${pc_file}\" @ONLY)")
install(FILES "${pc_file}" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
install(CODE "file(REMOVE \"${pc_file}\")")
