# The extension normops._native, with the library linked in. pyproject.toml builds it.
cmake_minimum_required(VERSION 3.26)
project(normops_python LANGUAGES C)

find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)
add_subdirectory(../.. normops EXCLUDE_FROM_ALL)

python_add_library(_native MODULE USE_SABI 3.11 WITH_SOABI
                   native/call.c native/capsule.c native/module.c native/operand.c native/pool.c
                   native/signature.c native/threads.c)
set_target_properties(_native PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
target_compile_options(_native PRIVATE -Wall -Wextra -Wshadow $<$<BOOL:${NORMOPS_WERROR}>:-Werror>)
target_link_libraries(_native PRIVATE normops::normops_static)
# A process may hold another libnormops, and neither copy must call into the other.
target_link_options(_native PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
# As for libnormops.so: fast-math in CFLAGS must not turn on flush-to-zero in the interpreter.
target_link_libraries(_native PRIVATE -O2 -fno-fast-math -fno-unsafe-math-optimizations)
install(TARGETS _native DESTINATION normops)
install(FILES ../../cmake/third-party-notices.txt DESTINATION normops)
