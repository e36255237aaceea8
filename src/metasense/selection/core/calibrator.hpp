// The chance that the answer given is right. It is learned from the given answers alone, since
// the highest of several estimates runs high.
#pragma once
#include "item.hpp"
#include "weights.hpp"

class Calibrator {
  public:
    // The weights are a lasting level, a passing one, and a slope and a bend on the policy's own
    // belief. Where it has none, each expert's confidence takes that place.
    Calibrator(const Settings& s, State& state)
        : experts(s.experts), of_belief(state, "belief", 1,
                                        {{0, 0.5, 20 * s.memory},
                                         {0, 0.05, s.memory / 4},
                                         {1, 0.6, 5 * s.memory},
                                         {0, 0.3, 20 * s.memory}}),
          of_confidence(state, "confidence", experts,
                        {{0, 2, 20 * s.memory},
                         {0, 0.2, s.memory / 2},
                         {0.8, 0.2, 5 * s.memory},
                         {0, 0.3, 20 * s.memory}}) {}

    double predict(const Item& item) {
        auto [weights, model] = model_of(item);
        return sigmoid(moderated(weights->predict(model, x), weights->variance(model, x)));
    }

    void update(const Item& item, double right) {
        double p = predict(item);
        auto [weights, model] = model_of(item);
        weights->observe(model, x, right - p, p * (1 - p));
        weights->drift(model);
    }

  private:
    int experts;
    DriftingWeights of_belief, of_confidence;
    double x[4] = {1, 1};

    std::pair<DriftingWeights*, int> model_of(const Item& item) {
        int chosen = as_index(item.chosen, experts);
        bool modelled = known(item.belief) || chosen < 0;
        x[2] = modelled ? item.belief : item.centred[chosen];
        x[3] = std::tanh(x[2]);
        return {modelled ? &of_belief : &of_confidence, modelled ? 0 : chosen};
    }
};
