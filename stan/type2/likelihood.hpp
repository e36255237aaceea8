// The external functions of functions.stan. They run on the OpenCL device that the METASENSE_OPENCL_*
// variables name, or else on the CPU.
#include <stan/model/model_header.hpp>

#include <cstdlib>
#include <numeric>
#include <optional>

#include "device.hpp"

namespace type2 {

#define __global
#define __constant static const
#define TYPE2_SHARED(...) __VA_ARGS__ static const char* SHARED_SOURCE = #__VA_ARGS__;
#include "arm.h"
#undef __global
#undef __constant

static const char* KERNEL_SOURCE = R"(
__kernel void type2(int n_arms, __global const int* first_link, __global const int* right,
                    __global const int* wrong, __global const double* stretch,
                    __global const double* point, __global double* result) {
  int arm = get_global_id(0);
  if (arm < n_arms) type2_arm(arm, n_arms, first_link, right, wrong, stretch, point, result);
})";

class Likelihood {
 public:
  std::vector<double> point, result;  // laid out as arm.h says

  Likelihood(const std::vector<int>& links, const std::vector<int>& right,
             const std::vector<int>& wrong, const std::vector<double>& stretch)
      : n_arms_(links.size()), first_link_(n_arms_ + 1), right_(right), wrong_(wrong),
        stretch_(stretch) {
    stan::math::check_bounded("type2_store", "links", links, 0, int{MAX_LINKS});
    std::partial_sum(links.begin(), links.end(), first_link_.begin() + 1);
    point.resize(2 * n_arms_ + first_link_.back());
    result.resize(point.size() + n_arms_);
    if (const char* loader = std::getenv("METASENSE_OPENCL_LOADER")) open_device(loader);
  }

  double evaluate() {
    if (device_) {
      device_->run(n_arms_, point, result);
    } else {
      for (int arm = 0; arm < n_arms_; ++arm) {
        type2_arm(arm, n_arms_, first_link_.data(), right_.data(), wrong_.data(), stretch_.data(),
                  point.data(), result.data());
      }
    }
    return std::accumulate(result.end() - n_arms_, result.end(), 0.0);
  }

 private:
  static size_t index_in(const char* variable) {
    const char* value = std::getenv(variable);
    return value ? std::stoul(value) : 0;
  }

  void open_device(const char* loader) {
    const std::string doubles = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
    device_.emplace(loader, index_in("METASENSE_OPENCL_PLATFORM"),
                    index_in("METASENSE_OPENCL_DEVICE"), doubles + SHARED_SOURCE + KERNEL_SOURCE);
    device_->add_number(n_arms_);
    device_->add_array(first_link_);
    device_->add_array(right_);
    device_->add_array(wrong_);
    device_->add_array(stretch_);
    device_->add_input_and_output(point, result);
  }

  int n_arms_;
  std::vector<int> first_link_, right_, wrong_;
  std::vector<double> stretch_;
  std::optional<Device> device_;
};

// Each chain is a process of its own, with one model and one thread.
inline std::optional<Likelihood> stored;

}  // namespace type2

inline void type2_store(const std::vector<int>& links, const std::vector<int>& right,
                        const std::vector<int>& wrong, const std::vector<double>& stretch,
                        std::ostream*) {
  type2::stored.emplace(links, right, wrong, stretch);
}

template <typename Right, typename Wrong, typename Logits>
stan::return_type_t<Right, Wrong, Logits> type2_fused(const Right& right_height,
                                                      const Wrong& wrong_height,
                                                      const Logits& pass_logit, std::ostream*) {
  using Scalar = stan::return_type_t<Right, Wrong, Logits>;
  type2::Likelihood& likelihood = *type2::stored;
  const Eigen::Index size = likelihood.point.size();
  stan::math::check_size_match("type2_fused", "arguments",
                               right_height.size() + wrong_height.size() + pass_logit.size(),
                               "stored counts", size);
  stan::arena_t<Eigen::Matrix<Scalar, -1, 1>> point(size);
  point << right_height, wrong_height, pass_logit;
  Eigen::Map<Eigen::VectorXd>(likelihood.point.data(), size) = stan::math::value_of(point);
  const double value = likelihood.evaluate();
  if constexpr (stan::is_var<Scalar>::value) {
    stan::arena_t<Eigen::VectorXd> gradient
        = Eigen::Map<Eigen::VectorXd>(likelihood.result.data(), size);
    return stan::math::make_callback_var(value, [point, gradient](auto& total) mutable {
      point.adj() += total.adj() * gradient;
    });
  } else {
    return value;
  }
}
