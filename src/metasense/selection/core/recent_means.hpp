// A recent mean for each of several series. It starts from a guess that counts as a few values.
#pragma once
#include "setup.hpp"

class RecentMeans {
  public:
    struct Start {
        double guess, count;
    };

    RecentMeans(State& state, const std::string& name, int series, Start start, double memory)
        : start(start), kept(1 - 1 / memory), sums(state.add(name + ".sum", series)),
          counts(state.add(name + ".count", series)) {}

    double operator[](int series) const {
        return (sums[series] + start.guess * start.count) / (counts[series] + start.count);
    }

    // Of the values that it remembers. It approaches `memory`.
    double count(int series) const { return counts[series]; }

    void add(int series, double value) {
        sums[series] = decay(sums[series], kept) + value;
        counts[series] = counts[series] * kept + 1;
    }

  private:
    Start start;
    double kept, *sums, *counts;
};
