#ifndef NORMOPS_DISPATCH_H
#define NORMOPS_DISPATCH_H

#include "kernels/kernels.h"

/* The tier in use. A call reads it once, so normops_set_isa cannot change it halfway. */
const KernelTable *normops_kernels(void);

#endif
