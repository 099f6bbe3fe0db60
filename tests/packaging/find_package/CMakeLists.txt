cmake_minimum_required(VERSION 3.21)
project(client LANGUAGES C)

find_package(normops 1.0 REQUIRED)

add_executable(shared_client ../client.c)
target_link_libraries(shared_client PRIVATE normops::normops)
add_executable(static_client ../client.c)
target_link_libraries(static_client PRIVATE normops::normops_static)
