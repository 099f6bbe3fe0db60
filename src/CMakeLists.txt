# Sets normops_objects: the front end, and the kernels compiled once for each tier.

set(normops_objects "")

function(add_old_objects target)
  add_library(${target} OBJECT ${ARGN})
  set_target_properties(${target} PROPERTIES C_STANDARD 11 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF
                        POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden
                        INTERPROCEDURAL_OPTIMIZATION OFF UNITY_BUILD OFF)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/include")
  # The loops are unrolled by hand, so -O3 would only add size. Same bits need each operation to
  # round as written, whatever flags a parent project has set.
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2> -fno-fast-math
                         -ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow
                         $<$<BOOL:${NORMOPS_WERROR}>:-Werror>)
  if(NORMOPS_X86 AND CMAKE_SIZEOF_VOID_P EQUAL 4)
    target_compile_options(${target} PRIVATE -msse2 -mfpmath=sse)
  endif()
  set(normops_objects ${normops_objects} $<TARGET_OBJECTS:${target}> PARENT_SCOPE)
endfunction()

macro(add_old_tier name vocabulary)
  add_old_objects(normops_${name} kernels/tier.c)
  target_link_libraries(normops_${name} PRIVATE normops_simde)
  # Even for Debug, as unoptimized kernels would break the limit on the stack.
  target_compile_options(normops_${name} PRIVATE -O2)
  # These make GCC's kernels smaller and no slower.
  set(compact -fira-region=one -fno-align-functions -fno-align-jumps -fno-align-loops)
  # Nothing throws through a kernel, and their unwind tables would take 6% of the library.
  target_compile_options(normops_${name} PRIVATE ${ARGN} -fno-asynchronous-unwind-tables
                         -fno-unwind-tables "$<$<C_COMPILER_ID:GNU>:${compact}>")
  target_compile_definitions(normops_${name} PRIVATE NORMOPS_TIER="${name}" NORMOPS_TIER_${name}
                             NORMOPS_TABLE=normops_${name}_kernels
                             NORMOPS_VOCABULARY="simd/${vocabulary}")
endmacro()

add_old_objects(normops_front backward.c batch.c channel_sums.c channels.c check.c dispatch.c
                    elements.c error.c exact.c flow.c forward.c kernels/cuts.c matrix_calls.c
                    overlap.c plan.c row_calls.c rows.c tensor_calls.c walk.c)
set(compact -fno-align-functions -fno-align-jumps -fno-align-loops -fno-inline-functions) # for size
target_compile_options(normops_front PRIVATE "$<$<C_COMPILER_ID:GNU>:${compact}>")
target_compile_definitions(normops_front PRIVATE NORMOPS_VERSION="${PROJECT_VERSION}")
# Vector loads of fields that were just stored one by one would stall, and double a short call's time.
set_source_files_properties(batch.c check.c forward.c kernels/cuts.c matrix_calls.c plan.c
                            row_calls.c rows.c tensor_calls.c walk.c
                            PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)
# These can be small, as they leave their long loops to the kernels.
set_source_files_properties(channel_sums.c channels.c dispatch.c
                            PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-Os>)
set(normops_objects "")
add_old_tier(scalar scalar.h)

if(NORMOPS_X86)
  target_link_libraries(normops_front PRIVATE normops_cpu_features)
  # TLS descriptors spare the library a dependency on the dynamic loader.
  target_compile_options(normops_front PRIVATE $<$<C_COMPILER_ID:GNU>:-mtls-dialect=gnu2>)
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  add_old_tier(sse4 sse4.h -msse4.1)
  add_old_tier(avx2 avx2.h ${avx2})
  add_old_tier(avx512 avx512.h ${avx512})
  add_old_tier(avx512bf16 avx512.h ${avx512} -mavx512bf16)
elseif(NORMOPS_ARM64)
  add_old_tier(neon neon.h)
endif()

set(normops_objects ${normops_objects} PARENT_SCOPE)
