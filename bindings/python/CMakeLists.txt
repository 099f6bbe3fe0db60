# The extension normops._native, with the library linked in. pyproject.toml builds it.
cmake_minimum_required(VERSION 3.26)
project(normops_python LANGUAGES C)

if(NORMOPS_TARGET_PYTHON)
  # scripts/wheel names another platform's Python, which FindPython would take for one of this
  # machine's, and the library that scripts/cross has built.
  find_package(normops CONFIG REQUIRED)
  add_library(_native SHARED) # zig links no MODULE for macOS, and Python loads either
  target_compile_definitions(_native PRIVATE Py_LIMITED_API=0x030b0000)
  if(WIN32)
    set_target_properties(_native PROPERTIES PREFIX "" SUFFIX .pyd)
    target_include_directories(_native SYSTEM PRIVATE "${NORMOPS_TARGET_PYTHON}/include")
    target_link_libraries(_native PRIVATE "${NORMOPS_TARGET_PYTHON}/libs/python3.lib")
  else()
    set_target_properties(_native PROPERTIES PREFIX "" SUFFIX .abi3.so)
    target_include_directories(_native SYSTEM PRIVATE "${NORMOPS_TARGET_PYTHON}/include/python3.11")
    target_link_options(_native PRIVATE $<$<PLATFORM_ID:Darwin>:-Wl,-undefined,dynamic_lookup>)
  endif()
else()
  add_subdirectory(../.. normops EXCLUDE_FROM_ALL)
  if(SKBUILD_SABI_COMPONENT)
    find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)
    python_add_library(_native MODULE USE_SABI 3.11 WITH_SOABI)
  else() # free-threaded Python 3.14 has no stable ABI
    find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
    python_add_library(_native MODULE WITH_SOABI)
  endif()
endif()

target_sources(_native PRIVATE native/call.c native/capsule.c native/module.c native/operand.c
                               native/pool.c native/signature.c native/threads.c)
set_target_properties(_native PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
target_link_libraries(_native PRIVATE normops::normops_static)
# A process may hold another libnormops, and neither copy must call into the other.
target_link_options(_native PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
if(NOT MSVC)
  target_compile_options(_native PRIVATE -Wall -Wextra -Wshadow $<$<BOOL:${NORMOPS_WERROR}>:-Werror>)
  # As for libnormops.so: fast-math in CFLAGS must not turn on flush-to-zero in the interpreter.
  target_link_libraries(_native PRIVATE -O2 -fno-fast-math -fno-unsafe-math-optimizations)
endif()
if(MINGW)
  target_link_options(_native PRIVATE -static-libgcc)
  if(CMAKE_SIZEOF_VOID_P EQUAL 8) # Python 3.11's headers notice that only under MSVC
    target_compile_definitions(_native PRIVATE MS_WIN64=)
  endif()
endif()

install(TARGETS _native LIBRARY DESTINATION normops RUNTIME DESTINATION normops)
install(FILES ../../cmake/third-party-notices.txt DESTINATION normops)
