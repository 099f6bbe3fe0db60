# A client of what ../fetch_content installs: a static library that links normops and has a main.
cmake_minimum_required(VERSION 3.21)
project(grandparent LANGUAGES C)

find_package(normops 1.1 REQUIRED)
find_package(engine REQUIRED)

file(TOUCH "${PROJECT_BINARY_DIR}/empty.c")
add_executable(client "${PROJECT_BINARY_DIR}/empty.c")
target_link_libraries(client PRIVATE engine)
