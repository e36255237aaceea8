// Answer with the likeliest class of all the experts' blended probabilities.
#pragma once
#include "../blend.hpp"
#include "../policy.hpp"

class Fusion : public Policy {
  public:
    Fusion(const Settings& s, State& state) : blend(s, state, 0, s.experts) {}

    void select(Item& item) override { item.answer_from(blend.predict(item)); }

    void reassess(Item& item) override {
        int answer = as_index(item.answer, item.classes);
        if (answer >= 0) item.belief = log_odds(blend.predict(item)[answer]);
    }

    void learn(const Item& item, const Feedback& feedback) override {
        blend.update(item, feedback);
    }

  private:
    Blend blend;
};
