# The target `emulated` builds a libnormops.so whose AVX-512 tiers run on any x86 CPU. The other
# tests use it when LD_LIBRARY_PATH names this folder: see .ci/stages/avx512.
if(NOT NORMOPS_X86 OR NOT normops_has_simde OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()

add_compile_options(-Wno-psabi) # no 64-byte vector crosses between objects

file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/kernels/tiers/avx512*.c")
normops_add_kernels(emulated_kernels ${sources})
target_include_directories(emulated_kernels PRIVATE .)
target_compile_definitions(emulated_kernels PRIVATE NORMOPS_INTRINSICS="avx512_emulation.h"
                           NORMOPS_COMPACT)
# clang-tidy sees these sources as the real tiers already.
set_target_properties(emulated_kernels PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_library(emulated SHARED cpu.c $<TARGET_OBJECTS:normops_front> $<TARGET_OBJECTS:emulated_kernels>)
set_target_properties(emulated PROPERTIES OUTPUT_NAME normops SOVERSION ${normops_abi_version})
target_include_directories(emulated PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(emulated PRIVATE normops_static) # for the other tiers, and what it links
target_link_options(emulated PRIVATE LINKER:--wrap=normops_detect_cpu
                    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/normops.map")

add_suite(emulation normops_simde)
add_dependencies(emulated test_emulation)

# The test of every listed kernel links the static library, so it gets a copy with the emulated tiers.
add_executable(emulated_test_kernels ../test_kernels.c cpu.c $<TARGET_OBJECTS:emulated_kernels>)
set_target_properties(emulated_test_kernels PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(emulated_test_kernels PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(emulated_test_kernels PRIVATE test_support normops_static ${CMOCKA_LIBRARIES})
target_link_options(emulated_test_kernels PRIVATE LINKER:--wrap=normops_detect_cpu)
add_dependencies(emulated emulated_test_kernels)
# Unfolded recipes make GCC see reads of sums that no such kernel has.
target_compile_options(emulated_kernels PRIVATE -Wno-array-bounds)
