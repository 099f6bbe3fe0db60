option(NORMOPS_FUZZ "Build the libFuzzer target (needs Clang)" OFF)

set(CMAKE_C_STANDARD 11)
set(sanitized 0)
set(effort 100) # percent of the seeded cases; NORMOPS_TEST_EFFORT in the environment overrides it
if(CMAKE_C_FLAGS MATCHES "-fsanitize")
  set(sanitized 1)
  set(effort 30)
endif()
if(CMAKE_CROSSCOMPILING_EMULATOR)
  set(effort 10)
endif()

# The reference's double-double arithmetic needs every operation rounded on its own.
add_compile_options(-ffp-contract=off -Wall -Wextra $<$<BOOL:${NORMOPS_WERROR}>:-Werror>)
add_compile_definitions(SANITIZED=${sanitized} USUAL_EFFORT=${effort})
include_directories(support suite ${PROJECT_SOURCE_DIR}/include)
link_libraries(m)

# The problems and the reference need only libc.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})

add_executable(output_hash output_hash.c)
target_link_libraries(output_hash PRIVATE test_support normops)
add_test(NAME output_hash COMMAND output_hash)

if(WIN32 OR CMAKE_SYSTEM_NAME STREQUAL "WASI")
  return() # the suites need CMocka and POSIX
endif()

find_package(cmocka CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenMP COMPONENTS C)

function(add_suite name)
  add_executable(test_${name} test_${name}.c)
  target_include_directories(test_${name} SYSTEM PRIVATE ${CMOCKA_INCLUDE_DIR})
  target_link_libraries(test_${name} PRIVATE ${ARGN} ${CMOCKA_LIBRARIES} Threads::Threads)
endfunction()

set(tiers scalar sse4 avx2 avx512 avx512bf16 neon neonbf16)

foreach(suite rows known_faults extremes conversions tensors images same_bits long_runs backward
              screening shapes gates rotary activations quantized parts overlap guest modes fence
              rounding rare_branches)
  add_suite(${suite} test_support normops)
  foreach(tier IN LISTS tiers)
    add_test(NAME ${suite}.${tier} COMMAND test_${suite} ${tier})
    set_tests_properties(${suite}.${tier} PROPERTIES SKIP_RETURN_CODE 77)
  endforeach()
endforeach()
target_sources(test_guest PRIVATE suite/allocator.c)

add_suite(refusals test_support normops)
add_suite(fusion_refusals test_support normops)
add_suite(threads test_support normops)

add_suite(overlap_solver)
target_sources(test_overlap_solver PRIVATE ${PROJECT_SOURCE_DIR}/src/api/overlap.c)

# These see the library's private side.
foreach(suite plan workspace kernels plan_kinds short_calls)
  add_suite(${suite} test_support normops_static)
  target_include_directories(test_${suite} PRIVATE ${PROJECT_SOURCE_DIR}/src)
endforeach()
target_link_options(test_plan_kinds PRIVATE LINKER:--wrap=normops_plan_pass)
# A name that ends in .TIER would be run on the emulated shared library, which these do not load.
foreach(suite kernels plan_kinds short_calls)
  foreach(tier IN LISTS tiers)
    add_test(NAME ${suite}_on_${tier} COMMAND test_${suite} ${tier})
    set_tests_properties(${suite}_on_${tier} PROPERTIES SKIP_RETURN_CODE 77)
  endforeach()
endforeach()

# src/api as a later release would compile it, with one more field in each struct.
set(header ${PROJECT_SOURCE_DIR}/include/normops.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(READ ${header} grown_header)
string(REGEX REPLACE "} normops_(args|grads);" "  const normops_tensor *appended;\n\\0" grown_header
       "${grown_header}")
file(CONFIGURE OUTPUT grown/normops.h CONTENT "@grown_header@" @ONLY)
file(GLOB api_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/api/*.c)
add_suite(grown_structs normops_static)
target_sources(test_grown_structs PRIVATE ${api_sources})
target_include_directories(test_grown_structs BEFORE PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/grown
                           ${PROJECT_SOURCE_DIR}/src)
target_compile_options(test_grown_structs PRIVATE -O1)

add_suite(stack_guard test_support normops)

add_suite(early_constructor normops_static)
target_link_options(test_early_constructor PRIVATE LINKER:--gc-sections)

add_suite(loading ${CMAKE_DL_LIBS})
add_dependencies(test_loading normops)
target_sources(test_loading PRIVATE suite/allocator.c)
target_compile_definitions(test_loading PRIVATE
  LIBRARY_PATH="$<TARGET_FILE:normops>" VERSION="${PROJECT_VERSION}")
if(normops_tiers)
  target_compile_definitions(test_loading PRIVATE NORMOPS_TIERS=${normops_tiers})
endif()
target_include_directories(test_loading PRIVATE ${PROJECT_SOURCE_DIR}/src)

foreach(suite refusals fusion_refusals threads overlap_solver plan workspace grown_structs
              stack_guard early_constructor loading)
  add_test(NAME ${suite} COMMAND test_${suite})
endforeach()
set_tests_properties(threads loading PROPERTIES LABELS threads)

if(OpenMP_C_FOUND)
  add_suite(openmp test_support normops OpenMP::OpenMP_C)
  add_test(NAME openmp COMMAND test_openmp)
  set_tests_properties(openmp PROPERTIES LABELS openmp ENVIRONMENT OMP_WAIT_POLICY=passive)
else()
  add_test(NAME openmp COMMAND sh -c "exit 77")
  set_tests_properties(openmp PROPERTIES SKIP_RETURN_CODE 77)
endif()

# The library gets its sanitizers and coverage from
# CMAKE_C_FLAGS=-fsanitize=address,undefined,fuzzer-no-link.
if(NORMOPS_FUZZ)
  add_executable(fuzz_descriptors fuzz_descriptors.c ${support_sources})
  # Instrumenting the harness would only slow the fuzzer and steer it away from the library.
  target_compile_options(fuzz_descriptors PRIVATE -O2 -fno-sanitize=all)
  target_link_libraries(fuzz_descriptors PRIVATE normops_static)
  target_link_options(fuzz_descriptors PRIVATE -fsanitize=fuzzer)
endif()

add_subdirectory(compat)
add_subdirectory(platform)
add_subdirectory(emulated EXCLUDE_FROM_ALL)
