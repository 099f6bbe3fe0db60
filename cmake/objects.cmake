# How the library's sources are compiled. They need no flags but -O2, and those here protect them
# from a parent project's. The functions work from any directory.

# normops_add_flags(TARGET FLAG...): flags in GCC's spelling, which clang-cl takes behind a prefix.
function(normops_add_flags target)
  if(MSVC)
    list(TRANSFORM ARGN PREPEND /clang:)
  endif()
  # SHELL: keeps CMake from dropping a flag that a parent project has set earlier on the line.
  list(JOIN ARGN " " flags)
  target_compile_options(${target} PRIVATE "SHELL:${flags}")
endfunction()

# normops_add_objects(TARGET SOURCE...)
function(normops_add_objects target)
  add_library(${target} OBJECT ${ARGN})
  set_target_properties(${target} PROPERTIES C_STANDARD 11 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF
                        POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden
                        INTERPROCEDURAL_OPTIMIZATION OFF UNITY_BUILD OFF)
  target_include_directories(${target} BEFORE PRIVATE "${normops_SOURCE_DIR}/include"
                             "${normops_SOURCE_DIR}/src")
  target_link_libraries(${target} PRIVATE normops_simde)
  target_compile_definitions(${target} PRIVATE $<$<CONFIG:Debug>:NORMOPS_ASSERTIONS>)
  if(normops_tiers)
    target_compile_definitions(${target} PRIVATE NORMOPS_TIERS=${normops_tiers})
  endif()
  # The loops are unrolled by hand, so -O3 would only add size. To clang-cl, -Wall means all of them.
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:$<$<BOOL:${MSVC}>:/clang:>-O2>
    $<IF:$<BOOL:${MSVC}>,/W4,-Wall> -Wextra -Wshadow $<$<BOOL:${NORMOPS_WERROR}>:-Werror>)
  # Same bits need each operation to round as written.
  normops_add_flags(${target} -fno-fast-math -ffp-contract=off -fno-math-errno)
  # Profilers and crash handlers find the caller from any instruction.
  normops_add_flags(${target} -funwind-tables -fasynchronous-unwind-tables)
  if(NORMOPS_X86 AND CMAKE_SIZEOF_VOID_P EQUAL 4)
    normops_add_flags(${target} -msse2 -mfpmath=sse)
  endif()
  if(NORMOPS_UNALIGNED_VECTOR_MOVES)
    normops_add_flags(${target} -Wa,-muse-unaligned-vector-move -DNORMOPS_UNALIGNED_VECTOR_MOVES)
  endif()
endfunction()

# normops_add_front(TARGET): everything but the tiers.
function(normops_add_front target)
  set(folders api plan run kernels platform)
  list(TRANSFORM folders REPLACE .+ "${normops_SOURCE_DIR}/src/\\0/*.c")
  file(GLOB sources CONFIGURE_DEPENDS ${folders})
  normops_add_objects(${target} ${sources})
  target_link_libraries(${target} PRIVATE normops_cpu_features)
  normops_add_flags(${target} -fno-tree-slp-vectorize) # src/platform/compiler.h says why
endfunction()

# normops_add_kernels(TARGET SOURCE...): some files of src/kernels/tiers.
function(normops_add_kernels target)
  normops_add_objects(${target} ${ARGN})
  # Even for Debug, as unoptimized kernels would break the limit on the stack.
  normops_add_flags(${target} -O2)
endfunction()
