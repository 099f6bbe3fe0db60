# Defines normops_front and normops_kernels. A tier that is not wanted compiles to nothing.
normops_add_front(normops_front)

file(GLOB tier_sources CONFIGURE_DEPENDS kernels/tiers/*.c)
normops_add_kernels(normops_kernels ${tier_sources})
