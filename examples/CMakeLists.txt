# The C examples, as a client of an installed normops. ctest runs them.
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.21)
project(normops_examples LANGUAGES C)
enable_testing()

find_package(normops 1.1 REQUIRED)
find_package(dlpack REQUIRED)
find_package(Threads REQUIRED)

add_executable(demo demo.c plain_loop.c)
target_link_libraries(demo PRIVATE normops::normops m)
add_test(NAME demo COMMAND demo)

add_executable(decoder_q8 decoder_q8.c)
target_link_libraries(decoder_q8 PRIVATE normops::normops Threads::Threads m)
add_test(NAME decoder_q8 COMMAND decoder_q8)

add_executable(dlpack dlpack.c)
target_link_libraries(dlpack PRIVATE normops::normops dlpack::dlpack m)
add_test(NAME dlpack COMMAND dlpack)

add_executable(dlopen dlopen.c)
target_include_directories(dlopen PRIVATE
                           $<TARGET_PROPERTY:normops::normops,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(dlopen PRIVATE ${CMAKE_DL_LIBS} m)
add_test(NAME dlopen COMMAND dlopen $<TARGET_FILE:normops::normops>)
