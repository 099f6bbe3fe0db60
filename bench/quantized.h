// Decodes quantized output.
#pragma once

#include "problem.h"

// The value of the element at that offset of the problem's q.
double dequantize(const Problem &problem, int64_t offset);
