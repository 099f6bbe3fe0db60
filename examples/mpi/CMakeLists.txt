# Against an installed normops:
#   cmake -S examples/mpi -B build-mpi -DCMAKE_PREFIX_PATH=PREFIX
#   cmake --build build-mpi && ctest --test-dir build-mpi --verbose
cmake_minimum_required(VERSION 3.21)
project(normops_mpi_example LANGUAGES C)

find_package(normops REQUIRED)
find_package(MPI REQUIRED)

add_executable(sharded sharded.c)
target_link_libraries(sharded PRIVATE normops::normops MPI::MPI_C m)

enable_testing()
foreach(ranks 2 3)
  add_test(NAME sharded_over_${ranks}_ranks
           COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} ${MPIEXEC_PREFLAGS}
                   $<TARGET_FILE:sharded>)
endforeach()
