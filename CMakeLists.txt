cmake_minimum_required(VERSION 3.21)
project(normops LANGUAGES C DESCRIPTION "RMS, fused add + RMS, layer and L2 norms for CPUs")
# Not project(VERSION), which would also become the version of a parent project that has none.
set(PROJECT_VERSION 1.0.0)
set(normops_abi_version 1)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

option(NORMOPS_WERROR "Treat warnings as errors" OFF)
option(NORMOPS_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})

include(cmake/dependencies.cmake)
add_subdirectory(src)
include(cmake/libraries.cmake)
if(NORMOPS_INSTALL)
  include(cmake/install.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/package.cmake)

  find_package(cmocka CONFIG QUIET)
  option(BUILD_TESTING "Build the tests; on by default where CMocka is installed" ${cmocka_FOUND})
  option(NORMOPS_BENCH "Build the benchmarks" OFF)

  if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
  else()
    message(STATUS "Not building the tests: they need CMocka and -DBUILD_TESTING=ON")
  endif()
  if(NORMOPS_BENCH)
    add_subdirectory(bench)
  endif()
endif()
