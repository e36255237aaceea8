// Ratings have no bounds, so a stray one, such as the code −9999, could swamp every mean and
// variance. A rating is an outlier if it is many times larger than most of the expert's recent ones.
#pragma once
#include "setup.hpp"

class RatingLimits {
  public:
    RatingLimits(const Settings& s, State& state) {
        for (int k = 0; k < s.experts; k++)
            state.for_expert(k, [&] {
                sizes.push_back(state.add("ratings.recent_sizes", RECENT));
                seen.push_back(state.add("ratings.seen", 1));
            });
    }

    bool is_outlier(int k, double rating) const { return std::abs(rating) > limit(k); }

    // An outlier stays one, and keeps its place in the order, but is no longer huge.
    double clipped(int k, double rating) const {
        double largest = 2 * limit(k);
        return std::clamp(rating, -largest, largest);
    }

    // Outliers count here, so a true change of scale is soon accepted.
    void observe(int k, double rating) {
        sizes[k][uint64_t(*seen[k]) % RECENT] = std::abs(rating);
        ++*seen[k];
    }

    // Whether there are now just enough ratings to tell that one of the first was an outlier.
    bool began_with_outlier(int k) const {
        return *seen[k] == FEWEST && is_outlier(k, *std::max_element(sizes[k], sizes[k] + FEWEST));
    }

  private:
    static constexpr int RECENT = 50, FEWEST = 5;
    static constexpr double QUANTILE = 0.9, TIMES_LARGER = 8;
    std::vector<double*> sizes, seen;  // the sizes are a ring

    double limit(int k) const {
        int count = as_index(*seen[k], RECENT) < 0 ? RECENT : int(*seen[k]);
        if (count < FEWEST) return INFINITY;
        double sorted[RECENT];
        std::copy_n(sizes[k], count, sorted);
        double* usual = sorted + int(QUANTILE * (count - 1));
        std::nth_element(sorted, usual, sorted + count);
        return *usual > 0 ? TIMES_LARGER * *usual : INFINITY;
    }
};
