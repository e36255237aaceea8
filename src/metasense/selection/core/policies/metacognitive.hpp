// Choose the expert most likely to be right, and stay with the leader while switching loses.
#pragma once
#include <optional>

#include "../blend.hpp"
#include "../correctness.hpp"
#include "../policy.hpp"

class Metacognitive : public Policy {
  public:
    Metacognitive(const Settings& s, State& state)
        : memory(s.memory), model(s, state, s.classes > 0), beliefs(s.experts),
          standing(state.add("leader", "standing", s.experts)),
          switches(state.add("leader", "switches", 2)), unseen(state.add("leader", "unseen", 1)) {
        if (s.classes) blend.emplace(s, state, 0, s.experts);
    }

    void select(Item& item) override {
        if (blend) {
            const Vector& blended = blend->predict(item);
            for (int k = 0; k < item.experts; k++)
                if (int c = item.class_of(k); c >= 0)
                    item.support[k] = std::clamp(log_odds(blended[c]), -8.0, 8.0);
        }
        predict(item);
        int leader = item.best([&](int k) { return standing[k]; });
        // Exploring pays only as far as the outcomes of the other experts stay unseen.
        int proposal = item.best([&](int k) {
            double hope = EXPLORATION * *unseen * std::sqrt(beliefs[k].variance);
            return beliefs[k].mean + hope + (k == leader ? LEADERS_EDGE : 0);
        });
        bool switching_loses = switches[GAIN] < -std::sqrt(switches[VARIANCE]);
        int chosen = switching_loses ? leader : proposal;
        item.leader = leader, item.proposal = proposal, item.chosen = chosen;
        item.belief = model.log_odds(beliefs[chosen]);
    }

    void update(const Item& item, const Feedback& feedback) override {
        predict(item);
        // The model's own expectation stands in for an outcome that is not known.
        auto outcome = [&](int k) {
            return known(feedback.correct[k]) ? feedback.correct[k]
                                              : sigmoid(model.log_odds(beliefs[k]));
        };
        double answers = 0, outcomes = 0, mean = 0;
        for (int k = 0; k < item.experts; k++)
            if (item.answered(k))
                answers++, outcomes += known(feedback.correct[k]), mean += outcome(k);
        for (int k = 0; k < item.experts; k++)
            if (item.answered(k))
                standing[k] = fade(standing[k], 1 - 3 / memory) + outcome(k) - mean / answers;
        if (answers > 1)
            *unseen = fade(*unseen, 0.95) + 0.05 * (answers - outcomes) / (answers - 1);

        int proposal = as_index(item.proposal, item.experts),
            leader = as_index(item.leader, item.experts);
        double gain = std::min(proposal, leader) < 0 ? 0 : outcome(proposal) - outcome(leader);
        double kept = 1 - 1 / memory;
        switches[GAIN] = fade(switches[GAIN], kept) + gain;
        switches[VARIANCE] = fade(switches[VARIANCE], kept * kept) + gain * gain;

        model.update(item, feedback);
        if (blend) blend->update(item, feedback);
    }

  private:
    // Of the recent switches away from the leader, made or only proposed.
    enum { GAIN, VARIANCE };
    static constexpr double EXPLORATION = 0.5, LEADERS_EDGE = 0.02;
    double memory;
    Correctness model;
    std::optional<Blend> blend;
    std::vector<Correctness::Belief> beliefs;
    double *standing, *switches, *unseen;

    void predict(const Item& item) {
        for (int k = 0; k < item.experts; k++)
            if (item.answered(k)) beliefs[k] = model.predict(item, k);
    }
};
