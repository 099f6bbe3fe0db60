# Sets NORMOPS_X86 and NORMOPS_WASM, and refuses what the build cannot serve.
if(MSVC AND NOT CMAKE_C_COMPILER_ID MATCHES "Clang|LLVM"
   OR (CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 8)
   OR (CMAKE_C_COMPILER_ID MATCHES "^(Apple)?Clang$" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 10))
  message(FATAL_ERROR "normops needs GCC 8 or later, or Clang 10 or later. In place of MSVC, use "
          "clang-cl. This is ${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}.")
endif()
if(CMAKE_OSX_ARCHITECTURES MATCHES ";")
  message(FATAL_ERROR "Build normops for one architecture at a time, and join them with lipo.")
endif()

# Ask the compiler: CMAKE_SYSTEM_PROCESSOR names the kernel's architecture in a 32-bit container.
include(CheckSourceCompiles)
function(normops_check_target variable condition)
  check_source_compiles(C "#if !(${condition})
                           #error
                           #endif
                           int main(void) { return 0; }" ${variable})
endfunction()
normops_check_target(NORMOPS_X86 "defined(__x86_64__) || defined(__i386__)")
normops_check_target(NORMOPS_WASM "defined(__wasm__)")

# src/kernels/tiers/list.h says why MinGW's GCC needs this flag for the AVX tiers.
if(NORMOPS_X86 AND (MINGW OR CYGWIN) AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
  include(CheckCompilerFlag)
  check_compiler_flag(C -Wa,-muse-unaligned-vector-move NORMOPS_UNALIGNED_VECTOR_MOVES)
endif()

string(REPLACE "," ";" normops_tiers "${NORMOPS_TIERS}")
file(GLOB known_tiers RELATIVE "${PROJECT_SOURCE_DIR}/src/kernels/tiers"
     "${PROJECT_SOURCE_DIR}/src/kernels/tiers/*_floats.c")
list(TRANSFORM known_tiers REPLACE "_floats.c$" "")
foreach(tier IN LISTS normops_tiers)
  if(NOT tier IN_LIST known_tiers)
    list(JOIN known_tiers ", " known_tiers)
    message(FATAL_ERROR "NORMOPS_TIERS names '${tier}', but the tiers are ${known_tiers}.")
  endif()
endforeach()
list(REMOVE_DUPLICATES normops_tiers)
list(JOIN normops_tiers "," normops_tiers)
