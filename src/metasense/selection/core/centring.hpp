// Puts every expert's confidence on one scale: distance from its own usual confidence, in SDs.
#pragma once
#include "item.hpp"

// A blend of two views. The probability tells unsure answers apart, and the score sure ones.
class Centring {
  public:
    Centring(const Settings& s, State& state)
        : memory(s.memory), seen(state.add("centring", "seen", s.experts)),
          means(state.add("centring", "mean", 2 * s.experts)),
          variances(state.add("centring", "variance", 2 * s.experts)) {}

    double centred(const Item& item, int k) const {
        double sum = 0;
        for (int view = 0; view < 2; view++) {
            auto [distance, variance] = with(item, k, view);
            if (variance <= 0) continue;
            double z = (1 - rate(k)) * distance / std::sqrt(variance);
            sum += (view ? SCORE_SHARE : 1 - SCORE_SHARE) * std::clamp(z, -FARTHEST, FARTHEST);
        }
        return sum;
    }

    void observe(const Item& item) {
        for (int k = 0; k < item.experts; k++) {
            if (!item.answered(k)) continue;
            for (int view = 0; view < 2; view++) {
                auto [distance, variance] = with(item, k, view);
                means[2 * k + view] += rate(k) * distance, variances[2 * k + view] = variance;
            }
            seen[k]++;
        }
    }

  private:
    static constexpr double SCORE_SHARE = 0.6, FARTHEST = 3;
    double memory, *seen, *means, *variances;

    double rate(int k) const { return 1 / std::min(seen[k] + 1, memory); }

    // The answer's distance from the old mean, and the variance with it counted.
    std::pair<double, double> with(const Item& item, int k, int view) const {
        double distance = (view ? item.score : item.confidence)[k] - means[2 * k + view];
        return {distance,
                fade(variances[2 * k + view] + rate(k) * distance * distance, 1 - rate(k))};
    }
};
