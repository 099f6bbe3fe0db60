// The three element types, converted as an ordinary C program would.
#pragma once

#include <normops.h>

#include <cstdint>
#include <cstring>

#if defined(__clang__) || defined(__ARM_FP16_FORMAT_IEEE)
using Half = __fp16;
#else
using Half = _Float16;
#endif

// Rounds to nearest even; NaNs are not looked after.
class Bfloat {
public:
  explicit Bfloat(float value) {
    uint32_t word = 0;
    std::memcpy(&word, &value, sizeof word);
    bits = static_cast<uint16_t>((word + 0x7FFF + ((word >> 16) & 1)) >> 16);
  }
  explicit operator float() const {
    const uint32_t word = static_cast<uint32_t>(bits) << 16;
    float value = 0;
    std::memcpy(&value, &word, sizeof value);
    return value;
  }

private:
  uint16_t bits;
};

inline int64_t element_size(normops_dtype dtype) { return dtype == NORMOPS_F32 ? 4 : 2; }

// Calls use with the tensor's data as a typed pointer.
template <class Use> auto with_elements(const normops_tensor &tensor, Use use) {
  if (tensor.dtype == NORMOPS_F16)
    return use(static_cast<Half *>(tensor.data));
  if (tensor.dtype == NORMOPS_BF16)
    return use(static_cast<Bfloat *>(tensor.data));
  return use(static_cast<float *>(tensor.data));
}

inline float load(const normops_tensor &tensor, int64_t offset) {
  return with_elements(tensor, [=](auto *data) { return static_cast<float>(data[offset]); });
}

template <class T> void store(T *element, float value) { *element = static_cast<T>(value); }
