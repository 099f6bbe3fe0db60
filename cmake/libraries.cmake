# The static library and, unless BUILD_SHARED_LIBS is off or the platform has none, the shared one.
# They share their kernels.

function(normops_add_library target type front)
  add_library(${target} ${type} $<TARGET_OBJECTS:${front}> $<TARGET_OBJECTS:normops_kernels>
              ${normops_bundled_objects})
  add_library(normops::${target} ALIAS ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME normops LINKER_LANGUAGE C)
  target_include_directories(${target} INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
  target_link_libraries(${target} PRIVATE ${normops_private_libraries})
  if(TARGET normops_bundle)
    add_dependencies(${target} normops_bundle) # or both would write the object at once
  endif()
  set(normops_libraries ${normops_libraries} ${target} PARENT_SCOPE)
endfunction()

set(normops_libraries "")
normops_add_library(normops_static STATIC normops_front)
if(WIN32 AND NOT MINGW) # where normops.lib is the DLL's import library
  set_target_properties(normops_static PROPERTIES OUTPUT_NAME normops_static)
endif()
if(NORMOPS_WASM OR (DEFINED BUILD_SHARED_LIBS AND NOT BUILD_SHARED_LIBS))
  add_library(normops ALIAS normops_static)
  add_library(normops::normops ALIAS normops_static)
  return()
endif()

set(version_script "${CMAKE_CURRENT_LIST_DIR}/normops.map")
if(WIN32)
  # The static library must lack the export marks, or its clients would export normops too.
  normops_add_front(normops_dll_front)
  target_compile_definitions(normops_dll_front PRIVATE NORMOPS_BUILDING_DLL)
  normops_add_library(normops SHARED normops_dll_front)
  target_compile_definitions(normops INTERFACE NORMOPS_DLL)
  set_target_properties(normops PROPERTIES PREFIX "")
  if(MINGW)
    target_link_options(normops PRIVATE -static-libgcc)
  endif()
elseif(APPLE)
  normops_add_library(normops SHARED normops_front)
  file(STRINGS "${version_script}" exports REGEX "normops_")
  string(REGEX MATCHALL "normops_[a-z0-9_]+" exports "${exports}")
  list(JOIN exports "\n_" exports)
  set(export_list "${PROJECT_BINARY_DIR}/normops.exports")
  file(CONFIGURE OUTPUT "${export_list}" CONTENT "_${exports}\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${version_script}")
  set_target_properties(normops PROPERTIES MACOSX_RPATH ON LINK_DEPENDS "${export_list}")
  target_link_options(normops PRIVATE "LINKER:-exported_symbols_list,${export_list}"
                      LINKER:-dead_strip)
else()
  normops_add_library(normops SHARED normops_front)
  set_target_properties(normops PROPERTIES LINK_DEPENDS "${version_script}")
  # Lazy binding would run the resolver, with its large frame, on the stack of a first call.
  target_link_options(normops PRIVATE "LINKER:--version-script=${version_script}"
                      LINKER:-z,now LINKER:-z,relro LINKER:--as-needed LINKER:--gc-sections)
endif()
set_target_properties(normops PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${normops_abi_version})

# A parent's -Ofast, -ffast-math or -funsafe-math-optimizations would link in a constructor that
# turns on flush-to-zero in the host. These cancel them, and as libraries they come last on the line.
if(NOT MSVC)
  target_link_libraries(normops PRIVATE -O2 -fno-fast-math -fno-unsafe-math-optimizations)
endif()
