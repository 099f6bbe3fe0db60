// The element types, converted as an ordinary C program would.
#pragma once

#include <normops.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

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

// A format stores so many elements in so many bytes.
struct Block {
  int64_t elements, bytes;
};

inline Block block_of(normops_dtype dtype) {
  const Block blocks[] = {{1, 4}, {1, 2}, {1, 2}, {1, 8}, {1, 1}, {1, 1}, {32, 34}, {256, 292}};
  return blocks[dtype - NORMOPS_F32];
}

inline int64_t bytes_of(normops_dtype dtype, int64_t count) {
  return count / block_of(dtype).elements * block_of(dtype).bytes;
}

// Calls use with a float tensor's data as a typed pointer.
template <class Use> auto with_elements(const normops_tensor &tensor, Use use) {
  if (tensor.dtype == NORMOPS_F16)
    return use(static_cast<Half *>(tensor.data));
  if (tensor.dtype == NORMOPS_BF16)
    return use(static_cast<Bfloat *>(tensor.data));
  if (tensor.dtype == NORMOPS_F64)
    return use(static_cast<double *>(tensor.data));
  return use(static_cast<float *>(tensor.data));
}

// The type through which a T is converted.
template <class T> using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T> double widen(const T &element) { return static_cast<Wide<T>>(element); }

inline double load(const normops_tensor &tensor, int64_t offset) {
  return with_elements(tensor, [=](auto *data) { return widen(data[offset]); });
}

template <class T, class Value> void store(T *element, Value value) {
  *element = static_cast<T>(static_cast<Wide<T>>(value));
}
