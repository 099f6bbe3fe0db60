# What find_package(normops) reads.
include("${CMAKE_CURRENT_LIST_DIR}/normopsTargets.cmake")
if(NOT TARGET normops::normops) # only the static library was built
  add_library(normops::normops ALIAS normops::normops_static)
endif()
