# Fetches normops from REPOSITORY at COMMIT, and fails if that changes anything in this project.
cmake_minimum_required(VERSION 3.21)
project(parent LANGUAGES C)
include(CTest) # turns BUILD_TESTING on, which must not bring in the tests of normops
include(FetchContent)

# Flags that would change results, lose unwind tables or turn on flush-to-zero, by every route.
string(APPEND CMAKE_C_FLAGS " -ffast-math -fno-asynchronous-unwind-tables")
string(APPEND CMAKE_SHARED_LINKER_FLAGS " -Ofast")
add_compile_options(-Ofast -ffp-contract=fast)
add_link_options(-funsafe-math-optimizations)

if(NORMOPS_INSTALL)
  include(GNUInstallDirs) # as a project that installs does
endif()

# Lists NAME=VALUE for the cache, the CMAKE_ variables and this directory's flags, but for the
# entries that belong to normops or FetchContent.
function(list_settings result)
  get_cmake_property(names CACHE_VARIABLES)
  get_cmake_property(variables VARIABLES)
  list(FILTER variables INCLUDE REGEX "^CMAKE_")
  list(APPEND names ${variables})
  list(FILTER names EXCLUDE REGEX "^(NORMOPS_|normops_|FETCHCONTENT_|GIT_|CMAKE_(MATCH|CURRENT)_)")
  foreach(name IN LISTS names)
    list(APPEND settings "${name}=${${name}}")
  endforeach()
  foreach(name COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_OPTIONS)
    get_directory_property(value ${name})
    list(APPEND settings "${name}=${value}")
  endforeach()
  set(${result} "${settings}" PARENT_SCOPE)
endfunction()

list_settings(before)
FetchContent_Declare(normops GIT_REPOSITORY "${REPOSITORY}" GIT_TAG "${COMMIT}")
FetchContent_MakeAvailable(normops)
list_settings(changed)

list(REMOVE_ITEM changed ${before})
if(changed)
  message(FATAL_ERROR "normops changed its parent: ${changed}")
endif()
get_directory_property(directories DIRECTORY "${normops_SOURCE_DIR}" SUBDIRECTORIES)
if(NOT directories STREQUAL "${normops_SOURCE_DIR}/src")
  message(FATAL_ERROR "normops builds more than its library: ${directories}")
endif()

add_executable(client ../client.c)
target_link_libraries(client PRIVATE normops::normops)

if(NORMOPS_INSTALL)
  add_library(engine STATIC ../client.c)
  target_link_libraries(engine PRIVATE normops::normops_static)
  install(TARGETS engine EXPORT engine)
  install(EXPORT engine FILE engineConfig.cmake DESTINATION lib/cmake/engine)
  export(EXPORT engine)
endif()
