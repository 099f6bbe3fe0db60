# Included in a build by configure_variant of common.sh. Kernels are slow to compile, so all but those
# of OWN_TIERS are taken from the release build in build/.
function(borrow_kernels)
  get_directory_property(targets DIRECTORY src BUILDSYSTEM_TARGETS)
  list(FILTER targets INCLUDE REGEX "_(32|64)$")
  list(FILTER targets EXCLUDE REGEX "^normops_(${OWN_TIERS})_")
  foreach(target IN LISTS targets)
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
    get_target_property(objects ${target} SOURCES)
    list(TRANSFORM objects REPLACE "^${PROJECT_SOURCE_DIR}/src/(.*)"
         "${PROJECT_SOURCE_DIR}/build/src/CMakeFiles/${target}.dir/\\1.o")
    foreach(library normops normops_static)
      get_target_property(sources ${library} SOURCES)
      list(REMOVE_ITEM sources $<TARGET_OBJECTS:${target}>)
      set_target_properties(${library} PROPERTIES SOURCES "${sources};${objects}")
    endforeach()
  endforeach()
endfunction()
cmake_language(DEFER CALL borrow_kernels)
