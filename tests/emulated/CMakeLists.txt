# The target `emulated` builds a libnormops.so whose AVX-512 tiers run on any x86 CPU. The other
# tests use it when LD_LIBRARY_PATH names this folder: see .ci/stages/avx512.
if(NOT NORMOPS_X86 OR NOT normops_has_simde OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()

add_compile_options(-Wno-psabi) # no 64-byte vector crosses between objects

set(emulation "-I${CMAKE_CURRENT_SOURCE_DIR}" "-DNORMOPS_INTRINSICS=\"avx512_emulation.h\""
              -DNORMOPS_COMPACT)
set(emulated_objects ${normops_objects})
list(FILTER emulated_objects EXCLUDE REGEX avx512)
# clang-tidy sees these sources as the real tiers already.
set(exports_commands ${CMAKE_EXPORT_COMPILE_COMMANDS})
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
normops_add_tier(emulated avx512 simd/avx512.h ${emulation})
normops_add_tier(emulated avx512bf16 simd/avx512.h ${emulation} -DNORMOPS_EMULATED_BF16)
set(CMAKE_EXPORT_COMPILE_COMMANDS ${exports_commands})

add_library(emulated SHARED cpu.c $<TARGET_OBJECTS:normops_front> ${emulated_objects})
set_target_properties(emulated PROPERTIES OUTPUT_NAME normops SOVERSION ${normops_abi_version})
target_include_directories(emulated PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(emulated PRIVATE normops_static) # for what the library bundles and links
target_link_options(emulated PRIVATE LINKER:--wrap=normops_detect_cpu
                    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/normops.map")

add_suite(emulation normops_simde)
add_dependencies(emulated test_emulation)
