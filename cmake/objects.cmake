# How the library's sources are compiled. The functions work from any directory.

# normops_add_objects(TARGET SOURCE...): an object library of sources named relative to src/.
function(normops_add_objects target)
  list(TRANSFORM ARGN PREPEND "${normops_SOURCE_DIR}/src/" OUTPUT_VARIABLE sources)
  add_library(${target} OBJECT ${sources})
  set_target_properties(${target} PROPERTIES C_STANDARD 11 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF
                        POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden
                        INTERPROCEDURAL_OPTIMIZATION OFF UNITY_BUILD OFF)
  target_include_directories(${target} BEFORE PRIVATE "${normops_SOURCE_DIR}/include"
                             "${normops_SOURCE_DIR}/src")
  target_link_libraries(${target} PRIVATE normops_simde)
  target_compile_definitions(${target} PRIVATE $<$<CONFIG:Debug>:NORMOPS_ASSERTIONS>)
  # SHELL: keeps CMake from dropping a flag that a parent project has set earlier on the line.
  target_compile_options(${target} PRIVATE
    # The loops are unrolled by hand, so -O3 would only add size.
    $<$<NOT:$<CONFIG:Debug>>:-O2>
    # Same bits need each operation to round as written.
    "SHELL:-fno-fast-math -ffp-contract=off -fno-math-errno"
    # Profilers and crash handlers find the caller from any instruction.
    "SHELL:-funwind-tables -fasynchronous-unwind-tables"
    -Wall -Wextra -Wshadow $<$<BOOL:${NORMOPS_WERROR}>:-Werror>)
  if(NORMOPS_X86 AND CMAKE_SIZEOF_VOID_P EQUAL 4)
    target_compile_options(${target} PRIVATE -msse2 -mfpmath=sse)
  endif()
  if(NORMOPS_X86 AND MINGW AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
    # It spills AVX registers with aligned moves to a stack aligned to 16 bytes (GCC's bug 54412).
    target_compile_options(${target} PRIVATE -Wa,-muse-unaligned-vector-move)
  endif()
endfunction()

# normops_add_front(TARGET): everything but the kernels.
function(normops_add_front target)
  include("${normops_SOURCE_DIR}/src/sources.cmake")
  list(APPEND normops_front_sources platform/cpu.c platform/message.c)
  if(NORMOPS_WASM OR (MINGW AND CMAKE_SIZEOF_VOID_P EQUAL 8))
    list(APPEND normops_front_sources platform/fma.c)
  endif()
  normops_add_objects(${target} ${normops_front_sources})
  target_link_libraries(${target} PRIVATE normops_cpu_features)
  target_compile_definitions(${target} PRIVATE NORMOPS_VERSION="${PROJECT_VERSION}")
  # Vector loads of fields that were just stored one by one would stall a short call.
  target_compile_options(${target} PRIVATE -fno-tree-slp-vectorize)
endfunction()

# normops_add_tier(PREFIX NAME VOCABULARY FLAG...): compiles the kernels with float lanes and with
# double lanes, as PREFIX_NAME_32 and PREFIX_NAME_64, and appends both to the list PREFIX_objects.
# VOCABULARY is a header, as the kernels would include it.
function(normops_add_tier prefix name vocabulary)
  include("${normops_SOURCE_DIR}/src/sources.cmake")
  foreach(bits 32 64)
    set(target ${prefix}_${name}_${bits})
    normops_add_objects(${target} ${normops_kernel_sources})
    target_compile_definitions(${target} PRIVATE NORMOPS_TIER=${name} NORMOPS_LANE_BITS=${bits}
                               NORMOPS_VOCABULARY="${vocabulary}")
    # Even for Debug, as unoptimized kernels would break the limit on the stack.
    target_compile_options(${target} PRIVATE -O2 ${ARGN})
    list(APPEND ${prefix}_objects $<TARGET_OBJECTS:${target}>)
  endforeach()
  set(${prefix}_objects ${${prefix}_objects} PARENT_SCOPE)
endfunction()
