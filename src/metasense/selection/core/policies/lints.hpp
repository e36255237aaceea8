// Algorithm 3 of the selection paper: the arm with the highest θ̃ᵀs, where θ̃ ~ N(θ, σ²(A + εI)⁻¹).
#pragma once
#include "../linear.hpp"

class LinTS : public PaperBandit {
  public:
    LinTS(const Settings& s, State& state)
        : PaperBandit(s, state, s.epsilon), sigma(s.sigma), seed(s.seed) {}

  private:
    double sigma, seed;

    // θ̃ᵀs is itself normal, so it is drawn directly.
    double value(LinearArms::Estimate estimate, const Item& item, int arm) const override {
        return estimate.mean +
               sigma * estimate.width * normal_quantile(uniform(seed, item.number, arm));
    }
};
