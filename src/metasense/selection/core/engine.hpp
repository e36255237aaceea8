// The steps around a policy's choice, live and in a replay, whether the policy is C++ or Python:
// it records the answers, calibrates the choice, and hides the feedback that a policy may not see.
#pragma once
#include <memory>

#include "calibrator.hpp"
#include "centring.hpp"
#include "sensitivity.hpp"

class Engine {
  public:
    const Settings settings;
    State state;

    explicit Engine(const Settings& s)
        : settings(s), costs(s.costs, s.costs + int(s.experts)), outcomes(s.experts),
          decided(state.add("decided", 1)), centring(s, state), calibrator(s, state) {
        if (s.use_meta_d) sensitivity = std::make_unique<Sensitivity>(s, state);
    }

    // Starts an item in `record`. `meta_d` replaces our own estimates, where it is given.
    void begin(double* record, const double* meta_d) const {
        std::fill_n(record, Item::size(settings), 0);
        Item item(settings, record);
        item.number = *decided;
        item.chosen = item.answer = -1;
        item.p_correct = item.belief = NAN;
        if (!meta_d && sensitivity) meta_d = sensitivity->meta_d;
        for (int k = 0; k < item.experts; k++) {
            item.score[k] = item.prediction[k] = NAN;
            item.meta_d[k] = meta_d ? meta_d[k] : NAN;
        }
    }

    // Records what an expert said, and what the call cost.
    void tell(Item& item, const Reply& reply, const double* probabilities) const {
        int k = reply.expert;
        item.asked[k] = 1;
        item.cost += known(reply.cost) ? reply.cost : costs[k];
        if (!reply.answered) return;
        item.confidence[k] = centring.clipped(k, reply.confidence);
        item.prediction[k] = reply.prediction;
        item.score[k] = score_of(reply);
        if (item.rated(k)) item.centred[k] = centring.centred(item, k);
        double* logs = item.log_probabilities + k * item.classes;
        for (int c = 0; c < item.classes; c++)
            logs[c] = std::log(probabilities[c] + PROBABILITY_FLOOR);
        if (item.classes > MOST_EXACT_CLASSES)
            for (int c = 0; c < item.classes; c++) logs[c] = std::rint(logs[c] / STEP) * STEP;
    }

    // Counts the item, and gives the policy's choice its `p_correct`.
    void decide(Item& item) {
        ++*decided;
        if (!item.has_answer()) return;
        if (item.chosen >= 0 && item.classes) item.answer = item.class_of(item.chosen);
        item.p_correct = calibrator.predict(item);
        centring.observe(item);
    }

    // Learns from `feedback`, and reduces it to what the policy may see. False if nothing is left.
    bool learn(const Item& item, Feedback& feedback, bool track_meta_d) {
        if (!known(item.p_correct)) return false;
        int chosen = as_index(item.chosen, item.experts);
        complete(item, chosen, feedback);
        if (known(feedback.choice_correct)) calibrator.update(item, feedback.choice_correct);

        bool past_burn_in = item.number >= settings.burn_in;
        if (past_burn_in && settings.meta_d_sees_chosen_only) hide_all_but(chosen, feedback);
        if (sensitivity && track_meta_d) sensitivity->update(item, feedback);
        if (past_burn_in && settings.policy_sees_chosen_only) hide_all_but(chosen, feedback);
        bool any_outcome = std::any_of(outcomes.begin(), outcomes.end(), known);
        return any_outcome || known(feedback.choice_correct);
    }

  private:
    static constexpr double PROBABILITY_FLOOR = 1e-5;  // keeps the logs finite
    // With many classes the logs are rounded, so that ../packing.py saves each in 16 bits.
    static constexpr double MOST_EXACT_CLASSES = 50, STEP = 1.0 / 2048;
    Vector costs;
    Vector outcomes;  // what `feedback.correct` points to after `learn`
    double* decided;
    Centring centring;
    Calibrator calibrator;
    std::unique_ptr<Sensitivity> sensitivity;

    double score_of(const Reply& reply) const {
        if (!known(reply.confidence)) return 0;
        if (known(reply.score)) return reply.score;
        return settings.ratings ? reply.confidence : log_odds(reply.confidence);
    }

    // Drops the outcomes of experts that gave no answer, and works out that of the choice.
    void complete(const Item& item, int chosen, Feedback& feedback) {
        for (int k = 0; k < item.experts; k++)
            outcomes[k] = item.answered(k) ? feedback.correct[k] : NAN;
        feedback.correct = outcomes.data();
        if (chosen >= 0) {
            if (known(feedback.choice_correct)) outcomes[chosen] = feedback.choice_correct;
            feedback.choice_correct = outcomes[chosen];
        } else if (known(feedback.label)) {
            feedback.choice_correct = feedback.label == item.answer;
        }
    }

    void hide_all_but(int chosen, Feedback& feedback) {
        for (int k = 0; k < int(outcomes.size()); k++)
            if (k != chosen) outcomes[k] = NAN;
        feedback.label = NAN;
    }
};
