# The kernels are compiled for each tier, with float lanes and with double lanes; the front once.
set(normops_kernel_sources kernels/outputs.c kernels/sums.c kernels/table.c)
file(GLOB normops_front_sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_LIST_DIR}"
     "${CMAKE_CURRENT_LIST_DIR}/api/*.c" "${CMAKE_CURRENT_LIST_DIR}/plan/*.c"
     "${CMAKE_CURRENT_LIST_DIR}/run/*.c")
list(APPEND normops_front_sources kernels/dispatch.c)
