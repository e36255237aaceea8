// The steps of a decision and of its feedback. The live arbiter and the replay both take them.
#pragma once
#include <cstring>
#include <memory>

#include "calibrator.hpp"
#include "centring.hpp"
#include "policies/adapted_single.hpp"
#include "policies/averaging.hpp"
#include "policies/cascade.hpp"
#include "policies/fusion.hpp"
#include "policies/highest_confidence.hpp"
#include "policies/lints.hpp"
#include "policies/linucb.hpp"
#include "policies/metacognitive.hpp"
#include "policies/random.hpp"
#include "policies/recent_accuracy.hpp"
#include "policies/ridge.hpp"
#include "sensitivity.hpp"

inline Policy* make_policy(const char* name, const Settings& s, State& state) {
    auto is = [&](const char* other) { return std::strcmp(name, other) == 0; };
    if (is("adapted_single")) return new AdaptedSingle(s, state);
    if (is("averaging")) return new Averaging();
    if (is("cascade")) return new Cascade(s, state);
    if (is("fusion")) return new Fusion(s, state);
    if (is("highest_confidence")) return new HighestConfidence();
    if (is("lints")) return new LinTS(s, state);
    if (is("linucb")) return new LinUCB(s, state);
    if (is("metacognitive")) return new Metacognitive(s, state);
    if (is("random")) return new Random(s);
    if (is("recent_accuracy")) return new RecentAccuracy(s, state);
    if (is("ridge")) return new Ridge(s, state);
    return nullptr;
}

class Engine {
  public:
    const Settings settings;
    State state;
    const std::unique_ptr<Policy> policy;

    Engine(const char* name, const Settings& s)
        : settings(s), policy(make_policy(name, s, state)),
          costs(s.costs, s.costs + int(s.experts)), outcomes(s.experts),
          decided(state.add("engine", "decided", 1)), centring(s, state), calibrator(s, state) {
        if (s.use_meta_d) sensitivity = std::make_unique<Sensitivity>(s, state);
    }

    // `meta_d` replaces our own estimates, where it is given.
    void begin(double* at, const double* meta_d) const {
        std::fill_n(at, Item::size(settings), 0);
        Item item(settings, at);
        item.number = *decided, item.chosen = item.answer = -1, item.p_correct = item.belief = NAN;
        if (!meta_d && sensitivity) meta_d = sensitivity->meta_d;
        for (int k = 0; k < item.experts; k++) {
            item.score[k] = item.prediction[k] = NAN;
            item.meta_d[k] = meta_d ? meta_d[k] : NAN;
        }
    }

    // A NaN confidence means that the expert gave no answer.
    void tell(Item& item, int k, double confidence, double score, double prediction,
              const double* probabilities) const {
        item.asked[k] = 1, item.cost += costs[k];
        if (!known(confidence)) return;
        item.confidence[k] = confidence, item.prediction[k] = prediction;
        item.score[k] = known(score) ? score : settings.ratings ? confidence : log_odds(confidence);
        item.centred[k] = centring.centred(item, k);
        for (int c = 0; c < item.classes; c++)
            item.log_probabilities[k * item.classes + c] = std::log(probabilities[c] + 1e-5);
    }

    void decide(Item& item) {
        ++*decided;
        policy->pay(item);
        if (item.best([](int) { return 0; }) < 0) return;
        policy->select(item);
        if (item.chosen >= 0 && item.classes) item.answer = item.class_of(item.chosen);
        item.p_correct = calibrator.predict(item);
        centring.observe(item);
    }

    void learn(const Item& item, Feedback feedback, bool track_meta_d) {
        if (!known(item.p_correct)) return;
        int chosen = as_index(item.chosen, item.experts);
        for (int k = 0; k < item.experts; k++)
            outcomes[k] = item.answered(k) ? feedback.correct[k] : NAN;
        if (chosen >= 0 && known(feedback.right)) outcomes[chosen] = feedback.right;
        feedback.correct = outcomes.data();
        if (chosen >= 0)
            feedback.right = outcomes[chosen];
        else if (known(feedback.label))
            feedback.right = feedback.label == item.answer;
        if (known(feedback.right)) calibrator.update(item, feedback.right);

        bool past_burn_in = item.number >= settings.burn_in;
        if (past_burn_in && settings.windows_blind) hide_all_but(chosen, feedback);
        if (sensitivity && track_meta_d) sensitivity->update(item, feedback);
        if (past_burn_in && settings.policy_blind) hide_all_but(chosen, feedback);
        if (known(feedback.right) || std::any_of(outcomes.begin(), outcomes.end(), known))
            policy->update(item, feedback);
    }

  private:
    Vector costs, outcomes;
    double* decided;
    Centring centring;
    Calibrator calibrator;
    std::unique_ptr<Sensitivity> sensitivity;

    void hide_all_but(int chosen, Feedback& feedback) {
        for (int k = 0; k < int(outcomes.size()); k++)
            if (k != chosen) outcomes[k] = NAN;
        feedback.label = NAN;
    }
};
