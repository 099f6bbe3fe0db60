# libnormops.so and libnormops.a, from the same objects.

add_library(normops SHARED ${normops_objects} ${normops_bundled_objects})
add_library(normops_static STATIC ${normops_objects} ${normops_bundled_objects})

foreach(library normops normops_static)
  add_library(normops::${library} ALIAS ${library})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME normops LINKER_LANGUAGE C)
  target_include_directories(${library} INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
  target_link_libraries(${library} PRIVATE ${normops_private_libraries})
  if(TARGET normops_bundle)
    add_dependencies(${library} normops_bundle) # or both would write the object at once
  endif()
endforeach()

set(version_script "${CMAKE_CURRENT_LIST_DIR}/normops.map")
set_target_properties(normops PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${normops_abi_version}
                                         LINK_DEPENDS "${version_script}")
# Lazy binding would run the resolver, with its large frame, on the stack of a first call.
target_link_options(normops PRIVATE "LINKER:--version-script=${version_script}"
                    LINKER:-z,now LINKER:-z,relro LINKER:--as-needed LINKER:--gc-sections)
