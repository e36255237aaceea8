// Each expert's chance of being right on this item, as a logistic model whose weights drift.
#pragma once
#include "item.hpp"
#include "weights.hpp"

class Correctness {
  public:
    struct Belief {
        double mean, variance;  // of the log odds; the variance is of the expert's own weights
    };

    // Where `blended`, an answer's support is its log odds under all the experts' probabilities.
    Correctness(const Settings& s, State& state, bool blended)
        : memory(s.memory), blended(blended),
          own(state, "correctness", s.experts, priors(s, blended)),
          shared(state, "difficulty", 1, {{0, 0.3, 2 * s.memory}}),
          pulls(state.add("correctness", "pull", s.experts)) {}

    Belief predict(const Item& item, int k) {
        fill(item, k);
        double mean = shared.predict(0, x) + own.predict(k, x) + pulls[k] * x[CONFIDENCE];
        return {mean, own.variance(k, x)};
    }

    double log_odds(Belief belief) const {
        return moderated(belief.mean, belief.variance + shared.variance(0, x));
    }

    void update(const Item& item, const Feedback& feedback) {
        double slope = 0, curvature = 0, outcomes = 0, common = shared.variance(0, x);
        for (int k = 0; k < item.experts; k++) {
            if (known(feedback.correct[k])) {
                Belief belief = predict(item, k);
                double p = sigmoid(log_odds(belief));
                double error = feedback.correct[k] - p, w = p * (1 - p);
                // What the shared weight could explain, the expert's own need not, and vice versa.
                own.observe(k, x, error / (1 + w * common), w / (1 + w * common));
                slope += error / (1 + w * belief.variance);
                curvature += w / (1 + w * belief.variance);
                outcomes++;
            }
            own.drift(k);
            if (known(item.meta_d[k])) pulls[k] += (pull_of(item.meta_d[k]) - pulls[k]) / memory;
        }
        // Experts fail on the same items, so together they count as one observation.
        if (outcomes) shared.observe(0, x, slope / outcomes, curvature / outcomes);
        shared.drift(0);
    }

  private:
    enum { LEVEL, RECENT_LEVEL, CONFIDENCE, OTHERS_CONFIDENCE, SUPPORT, FEATURES };
    static constexpr double USUAL_SLOPE = 0.7;
    double memory;
    bool blended;
    DriftingWeights own, shared;
    double* pulls;  // how far meta-d′ has moved the prior of each expert's slope
    double x[FEATURES] = {1, 1};

    static std::vector<Prior> priors(const Settings& s, bool blended) {
        double m = s.memory;
        // The blend has counted the confidences already, so the rest only corrects it.
        if (blended)
            return {{0, 0.07, 20 * m},
                    {0, 0.03, m},
                    {0, 0.02, 5 * m},
                    {0, 0.02, 20 * m},
                    {0.9, 0.04, 20 * m}};
        return {{0, 1, 20 * m},
                {0, 0.1, m},
                {USUAL_SLOPE, 0.04, 5 * m},
                {0.05, 0.05, 20 * m},
                {1, 0.5, 20 * m}};
    }

    // Under the mirror model, the log odds rise by meta-d′ for each unit of evidence.
    double pull_of(double meta_d) const {
        double pull = 0.2 + 0.35 * meta_d - USUAL_SLOPE;
        return blended ? 0.1 * pull : pull;
    }

    void fill(const Item& item, int k) {
        double others = 0, confidence = 0, agreement = 0;
        for (int j = 0; j < item.experts; j++) {
            if (j == k || !item.answered(j)) continue;
            others++, confidence += item.centred[j];
            if (known(item.prediction[j]) && known(item.prediction[k]))
                agreement +=
                    (item.prediction[j] == item.prediction[k] ? 1 : -1) * (1 + item.centred[j] / 3);
        }
        x[CONFIDENCE] = item.centred[k];
        x[OTHERS_CONFIDENCE] = others ? confidence / others : 0;
        x[SUPPORT] = blended ? item.support[k] : others ? agreement / others : 0;
    }
};
