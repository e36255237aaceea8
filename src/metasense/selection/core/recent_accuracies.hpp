// Each expert's accuracy over about the last `window` items.
#pragma once
#include "setup.hpp"

class RecentAccuracies {
  public:
    RecentAccuracies(const Settings& s, State& state)
        : kept(1 - 1 / s.window), right(state.add("recent.right", s.experts)),
          seen(state.add("recent.seen", s.experts)) {}

    // One right answer is imagined, so an expert long unseen is tried again.
    double accuracy(int k) const { return (right[k] + 1) / (seen[k] + 1); }

    void observe(int k, double correct) {
        right[k] = decay(right[k], kept) + (known(correct) ? correct : 0);
        seen[k] = decay(seen[k], kept) + known(correct);
    }

  private:
    double kept, *right, *seen;
};
