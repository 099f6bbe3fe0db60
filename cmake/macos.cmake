# Cross-builds for macOS with `zig cc`, which brings the system's C headers. `python-zig` of PyPI's
# ziglang must be on PATH. NORMOPS_MACOS_ARCH is aarch64 or x86_64.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR ${NORMOPS_MACOS_ARCH})
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES NORMOPS_MACOS_ARCH)
set(CMAKE_C_COMPILER python-zig cc -target ${NORMOPS_MACOS_ARCH}-macos.11.0)
set(CMAKE_USER_MAKE_RULES_OVERRIDE "${CMAKE_CURRENT_LIST_DIR}/macos-rules.cmake")

find_program(CMAKE_AR llvm-ar REQUIRED)
find_program(CMAKE_RANLIB llvm-ranlib REQUIRED)
find_program(CMAKE_INSTALL_NAME_TOOL llvm-install-name-tool REQUIRED)

set(CMAKE_FIND_ROOT_PATH "${CMAKE_BINARY_DIR}") # which hides the host's libraries
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
