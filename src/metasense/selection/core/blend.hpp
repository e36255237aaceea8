// Class probabilities from several experts' own, with weights and class priors learned online:
//   log P(class) = bias + a weighted sum of the experts' log probabilities, the logs of the class's
//                  recent shares, and a correction for the experts' habitual confusions
#pragma once
#include "confusions.hpp"
#include "item.hpp"
#include "weights.hpp"

class Blend {
  public:
    // Blends the experts from `first`, `count` of them.
    Blend(const Settings& s, State& state, int first, int count)
        : first(first), count(count), classes(s.classes), size(count + SHARES + 1),
          weights(state, "blend", 1, priors(s, count)),
          biases(state, "blend_bias", classes, {{0, 1.5, 50 * s.memory}, {0, 0.3, 1.5 * s.memory}}),
          confusions(s, state, first, count),
          shares(state.add("blend", "share", SHARES * classes, 1.0 / classes)),
          probability(classes), derived((SHARES + 1) * classes), x(size) {}

    const Vector& predict(const Item& item) {
        for (int i = 0; i < SHARES * classes; i++)
            derived[i] = std::log(shares[i] + 0.003 / classes);
        std::copy_n(confusions.predict(item).data(), classes, &derived[SHARES * classes]);
        for (int c = 0; c < classes; c++) probability[c] = biases.predict(c, ONES);
        for (int i = 0; i < size; i++)
            if (const double* logs = feature(item, i))
                for (int c = 0; c < classes; c++) probability[c] += weights.weight(0, i) * logs[c];
        softmax(probability.data(), classes);
        return probability;
    }

    void update(const Item& item, const Feedback& feedback) {
        predict(item);
        if (!find_target(item, feedback)) return;
        learn_confusions();
        learn_weights(item);
        for (int c = 0; c < classes; c++) {
            double p = probability[c];
            biases.observe(c, ONES, target[c] - p, p * (1 - p));
            biases.drift(c);
            for (int i = 0; i < SHARES; i++) {
                double& share = shares[i * classes + c];
                double rate = 1 / (ITEMS_A_CLASS[i] * classes);
                share = fade(share, 1 - rate) + rate * target[c];
            }
        }
    }

  private:
    static constexpr int SHARES = 2;
    // The classes' recent shares are kept over a short span and a long one.
    static constexpr double ITEMS_A_CLASS[SHARES] = {3, 20};
    // A class's bias has a lasting part and a passing one.
    static constexpr double ONES[] = {1, 1};
    int first, count, classes, size;
    DriftingWeights weights, biases;
    Confusions confusions;
    double* shares;
    Vector probability;
    Vector derived;  // the features after the experts' own: log shares, then confusions
    Vector x, target, expected, trusting;

    static std::vector<Prior> priors(const Settings& s, int count) {
        std::vector<Prior> priors(count, {0.8 / std::sqrt(count), 0.1, 2 * s.memory});
        priors.insert(priors.end(), SHARES, {0.2, 0.1, 2 * s.memory});
        priors.push_back({0.2, 0.03, 2 * s.memory});
        return priors;
    }

    const double* feature(const Item& item, int i) const {
        if (i >= count) return &derived[(i - count) * classes];
        return item.answered(first + i) ? item.logs_of(first + i) : nullptr;
    }

    // The label's distribution: certain where it is known, else ours without the wrong answers.
    bool find_target(const Item& item, const Feedback& feedback) {
        int label = as_index(feedback.label, classes);
        double ruled_out = 0, left = 0;
        target = probability;
        auto graded = [&](int answer, double correct) {
            if (answer < 0 || label >= 0) return;
            if (correct == 1) label = answer;
            if (correct == 0) ruled_out += target[answer], target[answer] = 0;
        };
        graded(as_index(item.answer, classes), feedback.right);
        for (int k = 0; k < item.experts; k++) graded(item.class_of(k), feedback.correct[k]);
        if (label >= 0) target.assign(classes, 0), target[label] = 1;
        for (double p : target) left += p;
        if (left <= 0 || (label < 0 && ruled_out == 0)) return false;
        for (double& p : target) p /= left;
        return true;
    }

    // They learn as if trusted in full, and their weight in the blend says how far they should be.
    void learn_confusions() {
        const double* logits = &derived[SHARES * classes];
        double distrust = 1 - weights.weight(0, size - 1);
        trusting.resize(classes);
        for (int c = 0; c < classes; c++)
            trusting[c] = std::log(probability[c] + 1e-300) + distrust * logits[c];
        softmax(trusting.data(), classes);
        for (int c = 0; c < classes; c++)
            confusions.observe(c, target[c] - trusting[c], trusting[c] * (1 - trusting[c]));
    }

    // The curvature of a softmax is a sum over classes, so each likely class is one observation.
    void learn_weights(const Item& item) {
        expected.assign(size, 0);
        for (int i = 0; i < size; i++)
            if (const double* logs = feature(item, i))
                expected[i] = dot(logs, probability.data(), classes);
        for (int c = 0; c < classes; c++) {
            if (probability[c] < 0.01) continue;
            for (int i = 0; i < size; i++)
                x[i] = feature(item, i) ? feature(item, i)[c] - expected[i] : 0;
            weights.observe(0, x.data(), 0, probability[c]);
        }
        for (int i = 0; i < size; i++)
            x[i] =
                feature(item, i) ? dot(feature(item, i), target.data(), classes) - expected[i] : 0;
        weights.observe(0, x.data(), 1, 0);
        weights.drift(0);
    }
};
