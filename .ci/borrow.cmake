# Included in a build by configure_front of common.sh. Kernels are slow to compile, so it takes those
# of the release build in build/.
function(borrow_kernels)
  set_target_properties(normops_kernels PROPERTIES EXCLUDE_FROM_ALL ON)
  get_target_property(objects normops_kernels SOURCES)
  list(TRANSFORM objects REPLACE "^${PROJECT_SOURCE_DIR}/src/(.*)"
       "${PROJECT_SOURCE_DIR}/build/src/CMakeFiles/normops_kernels.dir/\\1.o")
  foreach(library IN LISTS normops_libraries)
    get_target_property(sources ${library} SOURCES)
    list(REMOVE_ITEM sources $<TARGET_OBJECTS:normops_kernels>)
    set_target_properties(${library} PROPERTIES SOURCES "${sources};${objects}")
  endforeach()
endfunction()
cmake_language(DEFER CALL borrow_kernels)
