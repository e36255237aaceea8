// Each expert adapts its own class priors, as fusion does, and the best of late answers alone.
#pragma once
#include "../blend.hpp"
#include "../policy.hpp"
#include "../recent.hpp"

class AdaptedSingle : public Policy {
  public:
    AdaptedSingle(const Settings& s, State& state) : recent(s, state) {
        for (int k = 0; k < s.experts; k++) alone.emplace_back(s, state, k, 1);
    }

    void select(Item& item) override {
        item.answer_from(alone[item.best([&](int k) { return recent.accuracy(k); })].predict(item));
    }

    void update(const Item& item, const Feedback& feedback) override {
        int label = as_index(feedback.label, item.classes),
            given = as_index(item.answer, item.classes);
        for (int k = 0; k < item.experts; k++) {
            double correct = NAN;
            if (item.answered(k)) {
                int answer = argmax(alone[k].predict(item).data(), item.classes);
                correct = label >= 0 ? answer == label : answer == given ? feedback.right : NAN;
                alone[k].update(item, feedback);
            }
            recent.observe(k, correct);
        }
    }

  private:
    RecentAccuracies recent;
    std::vector<Blend> alone;
};
