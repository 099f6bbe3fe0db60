/* The library's version. CMake and pyproject.toml read it from here. */
#ifndef NORMOPS_PLATFORM_VERSION_H
#define NORMOPS_PLATFORM_VERSION_H

#define NORMOPS_VERSION "1.2.0"

#endif
