// Reads quantized output back.
#pragma once

#include <normops.h>

// The value of a dense q's element, or NaN if its block contradicts itself. Only I8 and F8_E4M3
// have a scale tensor.
double dequantize(const normops_tensor &q, const normops_tensor &scale, int64_t offset);
