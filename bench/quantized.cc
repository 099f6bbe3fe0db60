#include "quantized.h"

#include "elements.h"

#include <cmath>
#include <numeric>

namespace {

struct BlockQ80 {
  Half scale;
  int8_t values[32];
};

struct BlockQ8K {
  float scale;
  int8_t values[256];
  int16_t sums[16];
};

double from_e4m3(uint8_t bits) {
  if ((bits & 0x7F) == 0x7F)
    return std::nan("");
  const int exponent = bits >> 3 & 15, fraction = bits & 7;
  const double size = exponent ? std::ldexp(8 + fraction, exponent - 10) : std::ldexp(fraction, -9);
  return bits & 0x80 ? -size : size;
}

} // namespace

double dequantize(const Problem &problem, int64_t offset) {
  const normops_tensor &q = problem.q;
  if (q.dtype == NORMOPS_Q8_0) {
    const BlockQ80 &block = static_cast<const BlockQ80 *>(q.data)[offset / 32];
    return widen(block.scale) * block.values[offset % 32];
  }
  if (q.dtype == NORMOPS_Q8_K) {
    const BlockQ8K &block = static_cast<const BlockQ8K *>(q.data)[offset / 256];
    const int64_t run = offset % 256 / 16;
    const int8_t *first = block.values + 16 * run;
    if (std::accumulate(first, first + 16, 0) != block.sums[run])
      return std::nan("");
    return widen(block.scale) * block.values[offset % 256];
  }
  const int64_t block = offset / (element_count(q) / element_count(problem.q_scale));
  const double step = load(problem.q_scale, block);
  if (q.dtype == NORMOPS_F8_E4M3)
    return step * from_e4m3(static_cast<const uint8_t *>(q.data)[offset]);
  const auto *zeros = static_cast<const int8_t *>(problem.q_zero.data);
  return step * (static_cast<const int8_t *>(q.data)[offset] - (zeros ? zeros[block] : 0));
}
