cmake_minimum_required(VERSION 3.21)
project(normops VERSION 1.0.0 LANGUAGES C
        DESCRIPTION "RMS, fused add + RMS, layer and L2 norms for CPUs")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

option(NORMOPS_WERROR "Treat warnings in the library as errors" OFF)
option(NORMOPS_BENCH "Build the benchmarks" OFF)

add_subdirectory(src)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ON)
  if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
  endif()
  if(NORMOPS_BENCH)
    add_subdirectory(bench)
  endif()
endif()
