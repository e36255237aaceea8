// A weighted vote among answers that come without a confidence. Each distinct answer is a
// candidate, and so is "none of them":
//   log P(answer) = Σ over the experts that gave it of (shared weight + own weight)
//                   + the answer's bias + a constant
// The bias discounts an answer that experts give when they guess, such as the first option.
// An answer with no prediction, such as a refusal, is a candidate by itself and has a penalty.
// A Kalman filter with a diagonal covariance tracks the weights.
#pragma once
#include "item.hpp"

class Vote {
  public:
    Vote(const Settings& s, State& state)
        : experts(s.experts), kept(std::exp(-1 / (MEMORIES * s.memory))), candidate_of(experts) {
        for (int k = 0; k < experts; k++)
            state.for_expert(k, [&] { add_weight(state, "vote.weight", 0, 0.2); });
        add_weight(state, "vote.shared_weight", 0.6, 0.1);
        add_weight(state, "vote.no_prediction", -1, 2);
        add_weight(state, "vote.none_right", 0, 1);
        add_weight(state, "vote.answer_bias", 0, 0.05, ANSWER_BUCKETS);
    }

    // Whether the item has predictions to count, and no confidence to go by.
    static bool applies_to(const Item& item) {
        bool has_prediction = false;
        for (int k = 0; k < item.experts; k++) {
            if (item.rated(k)) return false;
            has_prediction |= item.answered(k) && known(item.prediction[k]);
        }
        return has_prediction;
    }

    void predict(const Item& item) {
        find_candidates(item);
        chances.assign(candidates, 0);
        for (int c = 0; c < candidates; c++)
            for (size_t i = 0; i < weights.size(); i++)
                chances[c] += weights[i].value() * feature(c, i);
        softmax(chances.data(), candidates);
    }

    // After `predict`: the chance that expert k's answer is right.
    double chance(int k) const { return chances[candidate_of[k]]; }

    // After `predict`.
    void update(const Feedback& feedback) {
        Vector target = target_of(feedback), slopes(weights.size()), curvatures(weights.size());
        double damping = 1;
        for (size_t i = 0; i < weights.size(); i++) {
            double mean = 0;
            for (int c = 0; c < candidates; c++) mean += chances[c] * feature(c, i);
            for (int c = 0; c < candidates; c++) {
                double centred = feature(c, i) - mean;
                slopes[i] += target[c] * centred;
                curvatures[i] += chances[c] * centred * centred;
            }
            damping += *weights[i].variance * curvatures[i];
        }
        for (size_t i = 0; i < weights.size(); i++) {
            Weight& weight = weights[i];
            double gain = *weight.variance / damping;
            double variance = *weight.variance * (1 - gain * curvatures[i]);
            *weight.shift = decay(*weight.shift + gain * slopes[i], kept);
            *weight.variance = kept * kept * variance + (1 - kept * kept) * weight.prior_variance;
        }
    }

  private:
    struct Weight {
        double prior_mean, prior_variance;
        double *shift, *variance;  // the shift is from the prior's mean
        double value() const { return prior_mean + *shift; }
    };
    // These weights follow the experts' own.
    enum { SHARED, NO_PREDICTION, NONE_RIGHT, FIRST_BIAS };
    static constexpr int ANSWER_BUCKETS = 127;   // answers share biases, by their hashes
    static constexpr int NONE = 0;               // the candidate "none of them"
    static constexpr double MEMORIES = 20;       // the weights last this many times `memory`
    int experts, candidates = 0;
    double kept;
    std::vector<Weight> weights;
    std::vector<int> candidate_of;  // for each expert, or -1
    Vector features, chances;       // features are candidates × weights

    void add_weight(State& state, const char* name, double mean, double variance, int count = 1) {
        double* values = state.add(name, 2 * count);
        for (int i = 0; i < count; i++, values += 2) {
            values[1] = variance;
            weights.push_back({mean, variance, values, values + 1});
        }
    }

    double& feature(int candidate, int weight) {
        return features[candidate * weights.size() + weight];
    }

    void find_candidates(const Item& item) {
        candidates = NONE + 1;
        for (int k = 0; k < experts; k++) {
            candidate_of[k] = -1;
            if (!item.answered(k)) continue;
            for (int j = 0; j < k; j++)
                if (item.answered(j) && item.prediction[j] == item.prediction[k])
                    candidate_of[k] = candidate_of[j];
            if (candidate_of[k] < 0) candidate_of[k] = candidates++;
        }
        features.assign(candidates * weights.size(), 0);
        feature(NONE, experts + NONE_RIGHT) = 1;
        for (int k = 0; k < experts; k++) {
            if (candidate_of[k] < 0) continue;
            feature(candidate_of[k], k) = 1;
            feature(candidate_of[k], experts + SHARED)++;
            feature(candidate_of[k], experts + NO_PREDICTION) = !known(item.prediction[k]);
            int bucket = as_index(std::fmod(item.prediction[k], ANSWER_BUCKETS), ANSWER_BUCKETS);
            if (bucket >= 0) feature(candidate_of[k], experts + FIRST_BIAS + bucket) = 1;
        }
    }

    // Graded candidates get their outcomes. The rest share what is left, by their chances.
    Vector target_of(const Feedback& feedback) const {
        Vector target(candidates), grades(candidates);
        for (int k = 0; k < experts; k++) {
            int c = candidate_of[k];
            if (c < 0 || !known(feedback.correct[k])) continue;
            grades[c]++;
            target[c] += (feedback.correct[k] - target[c]) / grades[c];
        }
        double graded_total = 0, ungraded_chance = 0;
        for (int c = 0; c < candidates; c++) {
            graded_total += target[c];
            if (!grades[c]) ungraded_chance += chances[c];
        }
        for (int c = 0; c < candidates; c++) {
            if (graded_total >= 1)
                target[c] /= graded_total;
            else if (!grades[c] && ungraded_chance > 0)
                target[c] = (1 - graded_total) * chances[c] / ungraded_chance;
        }
        return target;
    }
};
