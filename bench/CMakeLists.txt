enable_language(CXX)
find_package(benchmark REQUIRED)
find_package(dnnl 3.9 CONFIG QUIET) # Debian's is older, and has no RMS norm
set(NORMOPS_BENCH_PYTHON "" CACHE FILEPATH "A Python that has PyTorch, Transformers, ONNX Runtime and ONNX")
set(NORMOPS_BENCH_CLANG "" CACHE FILEPATH "A clang++ that builds the plain loop too")
set(compiler "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")

file(GLOB suites CONFIGURE_DEPENDS suites/*.cc)
add_executable(normops_bench copy.cc cores.cc main.cc measure.cc ours.cc output.cc plain.cc
                             plain_builds.cc problem.cc quantized.cc reference.cc simulated.cc
                             ${suites})
set_target_properties(normops_bench PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS OFF)
# It loads the library at run time, so it can be built without it.
target_include_directories(normops_bench PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_compile_definitions(normops_bench PRIVATE LIBRARY="$<TARGET_FILE:normops>")
target_link_libraries(normops_bench PRIVATE benchmark::benchmark ${CMAKE_DL_LIBS})
# The flag, not CMake's OpenMP target: that names the system's runtime, and a peer brings its own.
target_compile_options(normops_bench PRIVATE -fopenmp)
target_link_options(normops_bench PRIVATE -fopenmp)
# On a link line, -ffast-math would turn on flush-to-zero for every contender.
set(plain_options -O3 -march=native -ffast-math)
set_source_files_properties(plain.cc PROPERTIES COMPILE_OPTIONS "${plain_options}"
                                                COMPILE_DEFINITIONS "BUILD=\"${compiler}\"")
set_source_files_properties(copy.cc PROPERTIES COMPILE_OPTIONS "-O3;-march=native")
set(rivals plain,copy,base)

function(add_clang_loop object build)
  add_custom_command(OUTPUT ${object} DEPENDS plain.cc DEPFILE ${object}.d VERBATIM
    COMMAND ${NORMOPS_BENCH_CLANG} -std=c++17 -fPIC ${plain_options} ${ARGN} "-DBUILD=\"${build}\""
            "-I${PROJECT_SOURCE_DIR}/include" -MD -MF ${object}.d -o ${object}
            -c "${CMAKE_CURRENT_SOURCE_DIR}/plain.cc")
  target_sources(normops_bench PRIVATE ${object})
endfunction()

if(NORMOPS_BENCH_CLANG)
  execute_process(COMMAND ${NORMOPS_BENCH_CLANG} -dumpversion OUTPUT_VARIABLE version
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  add_clang_loop(plain_clang.o "Clang ${version}")
  # On Intel's CPUs, compilers use only half of an AVX-512 register unless they are asked.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_clang_loop(plain_clang_wide.o "Clang ${version} with the widest vectors"
                   -mprefer-vector-width=512)
  endif()
endif()

if(NORMOPS_BENCH_PYTHON)
  set(Python3_EXECUTABLE ${NORMOPS_BENCH_PYTHON})
  find_package(Python3 REQUIRED COMPONENTS Interpreter Development.Embed)
  target_sources(normops_bench PRIVATE python.cc)
  target_link_libraries(normops_bench PRIVATE Python3::Python)
  target_compile_definitions(normops_bench PRIVATE WITH_PYTHON
                             PYTHON_EXECUTABLE="${Python3_EXECUTABLE}"
                             PEERS_DIRECTORY="${CMAKE_CURRENT_SOURCE_DIR}/peers")
  # Python's libraries come first, so that everyone shares PyTorch's OpenMP runtime. PyTorch
  # finds its own through the executable's RPATH, which a RUNPATH would not lend it.
  set_target_properties(normops_bench PROPERTIES BUILD_RPATH "${Python3_LIBRARY_DIRS}")
  target_link_options(normops_bench PRIVATE LINKER:--disable-new-dtags)
  string(APPEND rivals ,torch,compile,ort,transformers)
endif()

if(dnnl_FOUND)
  target_sources(normops_bench PRIVATE onednn.cc)
  target_link_libraries(normops_bench PRIVATE DNNL::dnnl)
  # conda-forge's oneDNN needs a newer libstdc++ than the compiler's, and brings it at run time.
  target_link_options(normops_bench PRIVATE LINKER:--allow-shlib-undefined)
  target_compile_definitions(normops_bench PRIVATE WITH_ONEDNN)
  string(APPEND rivals ,onednn)
endif()

message(STATUS "The benchmark's rivals: ${rivals}")
set_source_files_properties(main.cc PROPERTIES COMPILE_DEFINITIONS
  "RIVALS=\"${rivals}\";COMPILER=\"${compiler}\"")
