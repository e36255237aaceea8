// For each expert, a ridge regression of its correctness on the item's context.
#pragma once
#include "policy.hpp"

// A = (1 + jitter) I + Σ s sᵀ is kept as its Cholesky factor L, which cannot lose definiteness as
// a running inverse does. b = Σ r s, and θ = A⁻¹b.
class LinearArms {
  public:
    struct Estimate {
        double mean, width;  // θᵀs and √(sᵀA⁻¹s)
    };
    Vector context;

    LinearArms(State& state, int arms, int size, double jitter)
        : context(size), size(size), solved(size),
          factors(state.add("linear.cholesky", arms * size * size)),
          moments(state.add("linear.moment", arms * size)) {
        for (int i = 0; i < arms * size; i++) factors[i * size + i % size] = std::sqrt(1 + jitter);
    }

    Estimate predict(int arm) {
        double mean = 0, variance = 0;
        // Forward substitution turns s and b into L⁻¹s and L⁻¹b, whose products give both numbers.
        solved = context;
        moment.assign(moments + arm * size, moments + (arm + 1) * size);
        for (int i = 0; i < size; i++) {
            const double* column = factors + (arm * size + i) * size;
            double s = solved[i] / column[i];
            double b = moment[i] / column[i];
            for (int j = i + 1; j < size; j++) {
                solved[j] -= s * column[j];
                moment[j] -= b * column[j];
            }
            mean += s * b;
            variance += s * s;
        }
        return {mean, std::sqrt(variance)};
    }

    // Givens rotations fold the context into the factor.
    void observe(int arm, double reward) {
        solved = context;
        for (int i = 0; i < size; i++) {
            moments[arm * size + i] += reward * context[i];
            double* column = factors + (arm * size + i) * size;
            double length = std::sqrt(column[i] * column[i] + solved[i] * solved[i]);
            double cosine = column[i] / length, sine = solved[i] / length;
            for (int j = i; j < size; j++) {
                double rotated = cosine * column[j] + sine * solved[j];
                solved[j] = cosine * solved[j] - sine * column[j];
                column[j] = rotated;
            }
        }
    }

  private:
    int size;
    Vector solved, moment;
    double *factors, *moments;
};

// Algorithm 1 of the selection paper. The context is each expert's confidence and meta-d′, with 0
// for what is unknown, and the bandit starts when the burn-in ends.
class PaperBandit : public Policy {
  public:
    PaperBandit(const Settings& s, State& state, double jitter)
        : burn_in(s.burn_in), per_expert(s.use_meta_d ? 2 : 1),
          arms(state, s.experts, s.experts * per_expert, jitter) {}

    void select(Item& item) override {
        fill_context(item);
        auto value_of = [&](int k) { return value(arms.predict(k), item, k); };
        item.chosen = item.number < burn_in ? item.most_confident() : item.best(value_of);
    }

    void learn(const Item& item, const Feedback& feedback) override {
        if (item.number < burn_in) return;
        fill_context(item);
        for (int k = 0; k < item.experts; k++)
            if (known(feedback.correct[k])) arms.observe(k, feedback.correct[k]);
    }

  private:
    double burn_in;
    int per_expert;  // entries of the context
    LinearArms arms;

    virtual double value(LinearArms::Estimate, const Item&, int arm) const = 0;

    void fill_context(const Item& item) {
        for (int k = 0; k < item.experts; k++) {
            double* own = &arms.context[k * per_expert];
            own[0] = item.confidence_or_zero(k);
            if (per_expert == 2) own[1] = known(item.meta_d[k]) ? item.meta_d[k] : 0;
        }
    }
};
