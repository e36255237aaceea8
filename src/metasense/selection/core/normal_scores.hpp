// Makes values standard normal, by their rank among the earlier ones of their series.
#pragma once
#include "setup.hpp"

// It ranks in a random sample of all the values so far. That changes ever more slowly, so a value
// keeps its meaning when the items change, or when an expert comes to run on hard ones only.
class NormalScores {
  public:
    NormalScores(State& state, const std::string& name, int series, double seed)
        : seed(seed), seen(state.add(name + ".seen", series)),
          samples(state.add(name + ".sample", series * SIZE)) {}

    // NaN if the value is, or if the series has never varied.
    double of(int series, double value) const {
        const int size = as_index(std::min<double>(seen[series], SIZE), SIZE + 1);
        const double* sample = samples + series * SIZE;
        if (!known(value) || size < 1 || sample[0] == sample[size - 1]) return NAN;
        auto [first_tie, past_ties] = std::equal_range(sample, sample + size, value);
        const int below = first_tie - sample, ties = past_ties - first_tie;
        return normal_quantile((below + (ties + 1) / 2.0) / (size + 1));
    }

    // Reservoir sampling, with each sample kept in order.
    void observe(int series, double value) {
        if (!known(value)) return;
        const double count = ++seen[series];
        double slot = count <= SIZE ? count - 1 : uniform(seed + series + 1, count, 0) * count;
        int place = as_index(slot, SIZE);
        if (place < 0) return;
        const int size = std::min<double>(count, SIZE);
        double* sample = samples + series * SIZE;
        sample[place] = value;
        for (; place > 0 && sample[place - 1] > sample[place]; place--)
            std::swap(sample[place - 1], sample[place]);
        for (; place + 1 < size && sample[place + 1] < sample[place]; place++)
            std::swap(sample[place + 1], sample[place]);
    }

  private:
    static constexpr int SIZE = 256;
    double seed, *seen, *samples;
};
