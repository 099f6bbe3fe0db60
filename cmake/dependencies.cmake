# Defines NORMOPS_X86, NORMOPS_ARM64, normops_simde and, on x86, normops_cpu_features.

# Ask the compiler: CMAKE_SYSTEM_PROCESSOR names the kernel's architecture in a 32-bit container.
include(CheckSourceCompiles)
check_source_compiles(C "#if !defined(__x86_64__) && !defined(__i386__)
                         #error
                         #endif
                         int main(void) { return 0; }" NORMOPS_X86)
check_source_compiles(C "#ifndef __aarch64__
                         #error
                         #endif
                         int main(void) { return 0; }" NORMOPS_ARM64)

# SIMDe is only headers, so the host's copy serves a cross build too. It is reached through a link,
# which keeps the headers beside it off the include path.
find_path(NORMOPS_SIMDE_DIR simde/simde-common.h REQUIRED CMAKE_FIND_ROOT_PATH_BOTH)
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/simde")
file(CREATE_LINK "${NORMOPS_SIMDE_DIR}/simde" "${PROJECT_BINARY_DIR}/simde/simde" SYMBOLIC)
add_library(normops_simde INTERFACE)
target_include_directories(normops_simde SYSTEM INTERFACE "${PROJECT_BINARY_DIR}/simde")

set(normops_bundled_objects "")
set(normops_private_libraries m)
if(NOT NORMOPS_X86)
  return()
endif()

find_path(NORMOPS_CPU_FEATURES_DIR cpuinfo_x86.h PATH_SUFFIXES cpu_features REQUIRED)
find_library(NORMOPS_CPU_FEATURES_LIBRARY NAMES libcpu_features.a cpu_features NAMES_PER_DIR REQUIRED)
add_library(normops_cpu_features INTERFACE)
target_include_directories(normops_cpu_features SYSTEM INTERFACE "${NORMOPS_CPU_FEATURES_DIR}")

# Some distributions ship it only as a shared library.
if(NOT NORMOPS_CPU_FEATURES_LIBRARY MATCHES "\\.a$")
  list(APPEND normops_private_libraries "${NORMOPS_CPU_FEATURES_LIBRARY}")
  return()
endif()

# Otherwise both libraries carry a private copy: one object whose only global symbols are the two
# that we call, renamed. A static client then needs no cpu_features, and may link another version.
set(normops_bundled_objects "${PROJECT_BINARY_DIR}/cpu_features.o")
set(info GetX86Info=normops_get_x86_info)
set(cache_info GetX86CacheInfo=normops_get_x86_cache_info)
target_compile_definitions(normops_cpu_features INTERFACE ${info} ${cache_info})
separate_arguments(target_flags UNIX_COMMAND "${CMAKE_C_COMPILER_ARG1} ${CMAKE_C_FLAGS}")
add_custom_command(
  OUTPUT "${normops_bundled_objects}"
  COMMAND "${CMAKE_C_COMPILER}" ${target_flags} -fno-sanitize=all -w -r -nostdlib -Wl,-u,GetX86Info
          -Wl,-u,GetX86CacheInfo "${NORMOPS_CPU_FEATURES_LIBRARY}" -o "${normops_bundled_objects}"
  # The thunks of 32-bit PIC are merged across objects, so they have to stay global.
  COMMAND "${CMAKE_OBJCOPY}" --wildcard --keep-global-symbol=GetX86Info
          --keep-global-symbol=GetX86CacheInfo --keep-global-symbol=__x86.get_pc_thunk.*
          "${normops_bundled_objects}"
  COMMAND "${CMAKE_OBJCOPY}" --redefine-sym ${info} --redefine-sym ${cache_info}
          "${normops_bundled_objects}"
  DEPENDS "${NORMOPS_CPU_FEATURES_LIBRARY}"
  VERBATIM)
add_custom_target(normops_bundle DEPENDS "${normops_bundled_objects}")
