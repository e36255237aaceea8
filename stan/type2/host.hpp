// lanes.h and arms.h as C++: the few things that OpenCL has built in, and a loop over the packs.
#include <cmath>
#include <cstdint>

// MinGW does not align the stack for AVX registers, so a program that spills one can crash. On macOS,
// asking the processor what it supports needs a library that not every clang links.
#if defined(__x86_64__) && defined(__linux__)
#define TYPE2_AVX2
#endif

namespace type2 {

typedef double double4 __attribute__((vector_size(32), aligned(8), may_alias));
typedef std::uint64_t ulong4 __attribute__((vector_size(32)));

static double4 as_double4(ulong4 bits) { return (double4)bits; }
static ulong4 as_ulong4(double4 x) { return (ulong4)x; }
static double4 sqrt(double4 x) {
  return double4{std::sqrt(x[0]), std::sqrt(x[1]), std::sqrt(x[2]), std::sqrt(x[3])};
}

#define __global
#define __constant const
#define TYPE2_SHARED(name, ...) __VA_ARGS__ static const char* name = #__VA_ARGS__;
#include "lanes.h"
#include "arms.h"
#undef __global
#undef __constant

struct Packs {
  int count;
  const int* first_slot;
  const double* data;
  const double* point;
  double* result;
};

__attribute__((flatten)) static void run_portably(const Packs& packs) {
  for (int pack = 0; pack < packs.count; ++pack) {
    type2_pack(pack, packs.first_slot, (const double4*)packs.data, (const double4*)packs.point,
               (double4*)packs.result);
  }
}

// Chosen at run time, since a cache of built models may be shared between machines.
#ifdef TYPE2_AVX2
__attribute__((flatten, target("avx2,fma"))) static void run_with_avx2(const Packs& packs) {
  run_portably(packs);
}
#endif

static void run_on_host(const Packs& packs) {
#ifdef TYPE2_AVX2
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return run_with_avx2(packs);
#endif
  run_portably(packs);
}

}  // namespace type2
