// Moving the bytes without computing anything: the ceiling for a norm that is bound by memory.
#include "contenders.h"

#include <cstring>
#include <stdexcept>

#ifdef __AVX__
#include <immintrin.h>
#endif

namespace {

using Copy = void (*)(char *to, const char *from, size_t bytes);

void library_copy(char *to, const char *from, size_t bytes) { std::memcpy(to, from, bytes); }

#ifdef __AVX__
// Both buffers start on a cache line.
void streaming_copy(char *to, const char *from, size_t bytes) {
#ifdef __AVX512F__
  using Vector = __m512i;
  const auto stream = [](Vector *at, Vector value) { _mm512_stream_si512(at, value); };
#else
  using Vector = __m256i;
  const auto stream = [](Vector *at, Vector value) { _mm256_stream_si256(at, value); };
#endif
  size_t at = 0;
  for (; at + sizeof(Vector) <= bytes; at += sizeof(Vector))
    stream(reinterpret_cast<Vector *>(to + at), *reinterpret_cast<const Vector *>(from + at));
  _mm_sfence();
  std::memcpy(to + at, from + at, bytes - at);
}
#endif

} // namespace

Contenders copy_contenders(Problem &problem) {
  // Fused add reads and writes two tensors in place. A copy needs somewhere else to put them.
  std::vector<std::pair<void *, void *>> moves = {{problem.y.data, problem.x.data}};
  if (problem.residual.data)
    moves = {{problem.allocate(problem.x.dtype, problem.task.shape).data, problem.x.data},
             {problem.allocate(problem.x.dtype, problem.task.shape).data, problem.residual.data}};
  const size_t bytes = span_bytes(problem.x);

  Contenders contenders;
  const auto add = [&](const std::string &method, Copy copy) {
    const auto call = [=] {
      for (const auto &[to, from] : moves)
        copy(static_cast<char *>(to), static_cast<const char *>(from), bytes);
    };
    for (const auto &[to, from] : moves)
      std::memset(to, 0xFF, bytes);
    call();
    for (const auto &[to, from] : moves)
      if (std::memcmp(to, from, bytes) != 0)
        throw std::runtime_error("the copy by " + method + " is wrong");
    contenders.push_back({"copy", method, call});
  };
  add("memcpy", library_copy);
#ifdef __AVX__
  add("stream", streaming_copy);
#endif
  return contenders;
}
