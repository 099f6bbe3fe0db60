# Sets NORMOPS_X86, NORMOPS_ARM64 and NORMOPS_WASM, and refuses what the build cannot serve.
if(MSVC)
  message(FATAL_ERROR "normops needs GCC or Clang (clang, not clang-cl). MSVC can use the result.")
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
normops_check_target(NORMOPS_ARM64 "defined(__aarch64__)")
normops_check_target(NORMOPS_WASM "defined(__wasm__)")
