/* Runs a checked call, in the default floating-point modes. */
#ifndef NORMOPS_RUN_H
#define NORMOPS_RUN_H

#include "plan/call.h"

/* One of `parts` shares of an arranged call's rows, or all of them on its executor. */
void normops_run_forward_part(const Call *call, size_t part, size_t parts);
void normops_run_forward(const Call *call);

/* Arranges the call itself, which may have no elements. Returns false, with nothing written, if
 * the bytes of scratch that it needs cannot be had. */
bool normops_run_backward(Call *call, size_t *scratch_bytes);

#endif
