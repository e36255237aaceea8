// runs.h as C++: what else it needs of OpenCL's built-ins, and loops in place of the two kernels.
#include "../type2/host.hpp"

namespace trials {

using namespace type2;

static double4 vload4(int offset, const double* values) { return ((const double4*)values)[offset]; }
static void vstore4(double4 x, int offset, double* values) { ((double4*)values)[offset] = x; }
static double dot(double4 x, double4 y) {
  const double4 product = x * y;
  return (product[0] + product[1]) + (product[2] + product[3]);
}

#define __global
#include "runs.h"
#undef __global

struct Work {
  int n_runs;
  const int* shape;
  const int* runs;
  const int* item;
  const double* data;
  const double* point;
  double* parts;
  int n_results;
  const int* first_term;
  const int* terms;
  double* result;
};

__attribute__((flatten)) static void work_portably(const Work& work) {
  for (int run = 0; run < work.n_runs; ++run) {
    trial_run(run, work.shape, work.runs, work.item, (const double4*)work.data, work.point,
              work.parts);
  }
  for (int element = 0; element < work.n_results; ++element) {
    sum_parts(element, work.first_term, work.terms, work.parts, work.result);
  }
}

// Chosen at run time, since a cache of built models may be shared between machines.
#ifdef TYPE2_AVX2
__attribute__((flatten, target("avx2,fma"))) static void work_with_avx2(const Work& work) {
  work_portably(work);
}
#endif

static void work_on_host(const Work& work) {
#ifdef TYPE2_AVX2
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return work_with_avx2(work);
#endif
  work_portably(work);
}

}  // namespace trials
