// Puts every expert's confidence on one scale: distance from its own usual confidence, in SDs.
#pragma once
#include <optional>

#include "item.hpp"
#include "rating_limits.hpp"

// It blends two views. The probability tells unsure answers apart, and the score sure ones.
class Centring {
  public:
    Centring(const Settings& s, State& state)
        : memory(s.memory), seen(state.add("centring.seen", s.experts)),
          means(state.add("centring.mean", VIEWS * s.experts)),
          variances(state.add("centring.variance", VIEWS * s.experts)) {
        if (s.ratings) limits.emplace(s, state);
    }

    double clipped(int k, double confidence) const {
        return limits ? limits->clipped(k, confidence) : confidence;
    }

    double centred(const Item& item, int k) const {
        double sum = 0;
        for (View view : {CONFIDENCE, SCORE}) {
            auto [distance, variance] = deviation(item, k, view);
            if (variance <= 0) continue;
            double z = (1 - rate(k)) * distance / std::sqrt(variance);
            double share = view == SCORE ? SCORE_SHARE : 1 - SCORE_SHARE;
            sum += share * std::clamp(z, -LARGEST_Z, LARGEST_Z);
        }
        return sum;
    }

    void observe(const Item& item) {
        for (int k = 0; k < item.experts; k++) {
            if (!item.rated(k)) continue;
            if (!limits || !limits->is_outlier(k, item.confidence[k])) count(item, k);
            if (!limits) continue;
            limits->observe(k, item.confidence[k]);
            if (limits->began_with_outlier(k)) start_again(k);
        }
    }

  private:
    enum View { CONFIDENCE, SCORE };
    static constexpr int VIEWS = 2;
    static constexpr double SCORE_SHARE = 0.6, LARGEST_Z = 3;
    double memory, *seen, *means, *variances;
    std::optional<RatingLimits> limits;

    void count(const Item& item, int k) {
        for (View view : {CONFIDENCE, SCORE}) {
            auto [distance, variance] = deviation(item, k, view);
            means[VIEWS * k + view] += rate(k) * distance;
            variances[VIEWS * k + view] = variance;
        }
        seen[k]++;
    }

    void start_again(int k) {
        seen[k] = 0;
        std::fill_n(means + VIEWS * k, VIEWS, 0);
        std::fill_n(variances + VIEWS * k, VIEWS, 0);
    }

    double rate(int k) const { return 1 / std::min(seen[k] + 1, memory); }

    // The answer's distance from the old mean, and the variance with it counted.
    std::pair<double, double> deviation(const Item& item, int k, View view) const {
        double value = view == SCORE ? item.score[k] : item.confidence[k];
        double distance = value - means[VIEWS * k + view];
        double variance = variances[VIEWS * k + view] + rate(k) * distance * distance;
        return {distance, decay(variance, 1 - rate(k))};
    }
};
