# Defines normops_front, and sets normops_objects to the kernels of every tier.
normops_add_front(normops_front)

set(normops_objects "")
normops_add_tier(normops scalar simd/scalar.h)
if(NORMOPS_X86)
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  normops_add_tier(normops sse4 simd/sse4.h -msse4.1)
  normops_add_tier(normops avx2 simd/avx2.h ${avx2})
  normops_add_tier(normops avx512 simd/avx512.h ${avx512})
  normops_add_tier(normops avx512bf16 simd/avx512.h ${avx512} -mavx512bf16)
elseif(NORMOPS_ARM64)
  # GCC's first scheduling pass hoists a loop's loads, and then spills its accumulators.
  normops_add_tier(normops neon simd/neon.h $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
elseif(NORMOPS_WASM AND normops_has_simde)
  normops_add_tier(normops simd128 simd/sse4.h -msimd128)
endif()
set(normops_objects ${normops_objects} PARENT_SCOPE)
