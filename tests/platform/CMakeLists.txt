if(CMAKE_SIZEOF_VOID_P EQUAL 8) # for 128-bit integers
  add_suite(fma)
  target_sources(test_fma PRIVATE ${PROJECT_SOURCE_DIR}/src/platform/fma.c)
  target_include_directories(test_fma PRIVATE ${PROJECT_SOURCE_DIR}/src)
  add_test(NAME fma COMMAND test_fma)
endif()

add_library(static_tls_user MODULE static_tls_user.c)
add_suite(host ${CMAKE_DL_LIBS})
add_dependencies(test_host normops static_tls_user)
target_sources(test_host PRIVATE ../suite/allocator.c)
target_compile_definitions(test_host PRIVATE STATIC_TLS_USER="$<TARGET_FILE:static_tls_user>")
add_test(NAME host COMMAND test_host $<TARGET_FILE:normops>)

add_suite(backtrace normops)
target_compile_options(test_backtrace PRIVATE -fasynchronous-unwind-tables)
foreach(tier scalar sse4 avx2 avx512 avx512bf16 neon neonbf16)
  add_test(NAME backtrace.${tier} COMMAND test_backtrace ${tier})
  set_tests_properties(backtrace.${tier} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

# These two tests load the shared library.
if(NOT normops IN_LIST normops_libraries)
  set_tests_properties(host PROPERTIES DISABLED ON)
  cmake_language(DEFER DIRECTORY .. CALL set_tests_properties loading PROPERTIES DISABLED ON)
endif()
