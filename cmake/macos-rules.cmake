# Corrects CMake's rules for macos.cmake.

# Off a Mac, CMake takes the system for one that is too old for @rpath.
set(CMAKE_SHARED_LIBRARY_RUNTIME_C_FLAG -Wl,-rpath,)
# zig ignores these unless they are addressed to the linker.
set(CMAKE_C_OSX_CURRENT_VERSION_FLAG -Wl,-current_version,)
set(CMAKE_C_OSX_COMPATIBILITY_VERSION_FLAG -Wl,-compatibility_version,)
