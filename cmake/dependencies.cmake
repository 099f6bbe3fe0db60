# Defines normops_simde and normops_cpu_features, which are empty where the compiler's own
# intrinsics and CPU query take their place, and lists what the libraries must link and carry.
add_library(normops_simde INTERFACE)
add_library(normops_cpu_features INTERFACE)
set(normops_has_simde OFF)
set(normops_bundled_objects "")
set(normops_private_libraries "")
if(UNIX)
  list(APPEND normops_private_libraries m)
endif()
if(CMAKE_SYSTEM_NAME MATCHES "Linux|BSD")
  list(APPEND normops_private_libraries pthread) # a part of libc since glibc 2.34
endif()
if(NOT NORMOPS_USE_DEPENDENCIES)
  return()
endif()

# SIMDe is only headers, so the host's copy serves a cross build too.
find_path(NORMOPS_SIMDE_DIR simde/simde-common.h CMAKE_FIND_ROOT_PATH_BOTH)
if(NORMOPS_SIMDE_DIR)
  set(normops_has_simde ON)
  set(simde_dir "${NORMOPS_SIMDE_DIR}")
  if(CMAKE_CROSSCOMPILING AND CMAKE_HOST_UNIX) # keep the host's other headers off the include path
    set(simde_dir "${PROJECT_BINARY_DIR}/simde")
    file(MAKE_DIRECTORY "${simde_dir}")
    file(CREATE_LINK "${NORMOPS_SIMDE_DIR}/simde" "${simde_dir}/simde" SYMBOLIC)
  endif()
  target_include_directories(normops_simde SYSTEM INTERFACE "${simde_dir}")
  target_compile_definitions(normops_simde INTERFACE NORMOPS_USE_SIMDE)
else()
  message(STATUS "normops: SIMDe is not installed, so the compiler's own intrinsics are used")
endif()

if(NOT NORMOPS_X86)
  return()
endif()

find_path(NORMOPS_CPU_FEATURES_DIR cpuinfo_x86.h PATH_SUFFIXES cpu_features)
find_library(NORMOPS_CPU_FEATURES_LIBRARY NAMES libcpu_features.a cpu_features NAMES_PER_DIR)
if(NOT NORMOPS_CPU_FEATURES_DIR OR NOT NORMOPS_CPU_FEATURES_LIBRARY)
  message(STATUS "normops: cpu_features is not installed, so the compiler's own CPU query is used")
  return()
endif()
target_include_directories(normops_cpu_features SYSTEM INTERFACE "${NORMOPS_CPU_FEATURES_DIR}")
target_compile_definitions(normops_cpu_features INTERFACE NORMOPS_USE_CPU_FEATURES)

# Some distributions ship it only as a shared library, and only ELF objects can be merged.
if(NOT NORMOPS_CPU_FEATURES_LIBRARY MATCHES "\\.a$" OR APPLE OR WIN32)
  list(APPEND normops_private_libraries "${NORMOPS_CPU_FEATURES_LIBRARY}")
  return()
endif()

# Otherwise both libraries carry a private copy: one object whose only global symbols are the two
# that we call, renamed. A static client then needs no cpu_features, and may link another version.
set(normops_bundled_objects "${PROJECT_BINARY_DIR}/cpu_features.o")
set(info GetX86Info=normops_get_x86_info)
set(cache_info GetX86CacheInfo=normops_get_x86_cache_info)
target_compile_definitions(normops_cpu_features INTERFACE NORMOPS_BUNDLES_CPU_FEATURES ${info}
                           ${cache_info})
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
