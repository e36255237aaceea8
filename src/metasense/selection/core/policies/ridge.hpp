// Online ridge regression of each expert's correctness on all the confidences and a constant.
#pragma once
#include "../linear.hpp"

class Ridge : public Policy {
  public:
    Ridge(const Settings& s, State& state) : arms(state, s.experts, s.experts + 1, /*jitter=*/0) {}

    void select(Item& item) override {
        fill_context(item);
        item.chosen = item.best([&](int k) { return arms.predict(k).mean; });
    }

    void learn(const Item& item, const Feedback& feedback) override {
        fill_context(item);
        for (int k = 0; k < item.experts; k++)
            if (known(feedback.correct[k])) arms.observe(k, feedback.correct[k]);
    }

  private:
    LinearArms arms;

    void fill_context(const Item& item) {
        for (int k = 0; k < item.experts; k++) arms.context[k] = item.confidence_or_zero(k);
        arms.context.back() = 1;
    }
};
