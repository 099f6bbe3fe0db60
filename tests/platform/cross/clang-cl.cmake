# Builds a DLL for the MSVC ABI with clang-cl on Linux. The headers and import libraries of Debian's
# libwine-dev stand in for Microsoft's. They lack its start-up code and stack cookies, so the DLL does
# without those.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER clang-cl-14)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

set(headers /usr/include/wine/wine)
set(CMAKE_C_FLAGS_INIT "/GS- /D_UCRT -imsvc ${headers}/msvcrt -imsvc ${headers}/windows")
# The start-up code would define atexit, and _fltused, which is never read.
string(JOIN " " CMAKE_SHARED_LINKER_FLAGS_INIT /nodefaultlib /noentry /manifest:no
       /libpath:/usr/lib/x86_64-linux-gnu/wine/x86_64-windows /include:__imp__crt_atexit
       /alternatename:__imp_atexit=__imp__crt_atexit /alternatename:_fltused=normops_version)
set(CMAKE_C_STANDARD_LIBRARIES "libucrtbase.a libkernel32.a libntdll.a" CACHE STRING "")

set(CMAKE_FIND_ROOT_PATH "${CMAKE_BINARY_DIR}") # which hides the host's libraries
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
