// Choose the expert most likely to be right, and stay with the leader while switching loses.
#pragma once
#include <optional>

#include "../blend.hpp"
#include "../correctness.hpp"
#include "../policy.hpp"
#include "../vote.hpp"

class Metacognitive : public Policy {
  public:
    Metacognitive(const Settings& s, State& state)
        : memory(s.memory),
          model(s, state, s.classes ? Correctness::BLEND : Correctness::AGREEMENT),
          vote(s, state), beliefs(s.experts),
          standing(state.add("leader.standing", s.experts)),
          switches(state.add("leader.switches", 2)), unseen(state.add("leader.unseen", 1)) {
        if (s.classes) blend.emplace(s, state, 0, s.experts);
    }

    void select(Item& item) override {
        if (blend) fill_support(item);
        predict(item);
        int leader = item.best([&](int k) { return standing[k]; });
        // Exploring pays only as far as the outcomes of the other experts stay unseen.
        int proposal = item.best([&](int k) {
            double bonus = EXPLORATION * *unseen * std::sqrt(beliefs[k].variance);
            return beliefs[k].mean + bonus + (k == leader ? LEADERS_EDGE : 0);
        });
        bool switching_loses = switches[GAIN] < -std::sqrt(switches[VARIANCE]);
        int chosen = switching_loses ? leader : proposal;
        item.leader = leader;
        item.proposal = proposal;
        item.chosen = chosen;
        item.belief = log_odds_of(chosen);
    }

    void reassess(Item& item) override {
        int chosen = as_index(item.chosen, item.experts);
        if (chosen < 0 || !item.answered(chosen)) return;
        predict(item);
        item.belief = log_odds_of(chosen);
    }

    void learn(const Item& item, const Feedback& feedback) override {
        predict(item);
        learn_standings(item, feedback);
        learn_switches(item, feedback);
        if (voting)
            vote.update(feedback);
        else
            model.update(item, feedback);
        if (blend) blend->update(item, feedback);
    }

  private:
    // Of the recent switches away from the leader, made or only proposed.
    enum { GAIN, VARIANCE };
    static constexpr double EXPLORATION = 0.5;                         // in SDs of the log odds
    static constexpr double LEADERS_EDGE = 0.02, LARGEST_SUPPORT = 8;  // in log odds
    static constexpr double STANDINGS_FORGET_FASTER = 3;               // than `memory`
    static constexpr double UNSEEN_KEPT = 0.95, UNSEEN_RATE = 0.05;
    double memory;
    Correctness model;
    Vote vote;
    bool voting = false;  // whether `beliefs` are the vote's, and not the model's
    std::optional<Blend> blend;
    std::vector<Correctness::Belief> beliefs;
    double* standing;  // each expert's recent right answers, less the mean of all
    double* switches;
    double* unseen;  // the recent share of the other experts' outcomes that did not come

    void fill_support(Item& item) {
        const Vector& blended = blend->predict(item);
        for (int k = 0; k < item.experts; k++) {
            int c = item.class_of(k);
            if (c < 0) continue;
            item.support[k] = std::clamp(log_odds(blended[c]), -LARGEST_SUPPORT, LARGEST_SUPPORT);
        }
    }

    void predict(const Item& item) {
        voting = Vote::applies_to(item);
        if (voting) vote.predict(item);
        for (int k = 0; k < item.experts; k++) {
            if (!item.answered(k)) continue;
            if (voting)
                beliefs[k] = {.mean = log_odds(vote.chance(k)), .variance = 0};
            else
                beliefs[k] = model.predict(item, k);
        }
    }

    double log_odds_of(int k) const {
        return voting ? beliefs[k].mean : model.log_odds(beliefs[k]);
    }

    // The model's own expectation stands in for an outcome that is not known.
    double outcome(const Feedback& feedback, int k) const {
        if (known(feedback.correct[k])) return feedback.correct[k];
        return sigmoid(log_odds_of(k));
    }

    void learn_standings(const Item& item, const Feedback& feedback) {
        double answers = 0, graded = 0, total = 0;
        for (int k = 0; k < item.experts; k++) {
            if (!item.answered(k)) continue;
            answers++;
            graded += known(feedback.correct[k]);
            total += outcome(feedback, k);
        }
        double kept = 1 - STANDINGS_FORGET_FASTER / memory;
        for (int k = 0; k < item.experts; k++)
            if (item.answered(k))
                standing[k] = decay(standing[k], kept) + outcome(feedback, k) - total / answers;
        if (answers > 1)
            *unseen =
                decay(*unseen, UNSEEN_KEPT) + UNSEEN_RATE * (answers - graded) / (answers - 1);
    }

    void learn_switches(const Item& item, const Feedback& feedback) {
        int proposal = as_index(item.proposal, item.experts);
        int leader = as_index(item.leader, item.experts);
        double gain = 0;
        if (proposal >= 0 && leader >= 0)
            gain = outcome(feedback, proposal) - outcome(feedback, leader);
        double kept = 1 - 1 / memory;
        switches[GAIN] = decay(switches[GAIN], kept) + gain;
        switches[VARIANCE] = decay(switches[VARIANCE], kept * kept) + gain * gain;
    }
};
