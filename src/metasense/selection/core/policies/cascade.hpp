// Run experts one at a time, and stop once the best answer so far is likely enough to be right.
//
// Weitzman's (1979) rule for search gives the order and the stop. An expert's threshold is the
// chance r at which its expected gain, E[max(p − r, 0)] over its recent chances p, equals the price
// of running it. The highest threshold goes first, which puts cheap experts before dear ones
// unless they have stopped helping. The price rises as the saved budget runs out.
#pragma once
#include "../correctness.hpp"
#include "../policy.hpp"

class Cascade : public Policy {
  public:
    Cascade(const Settings& s, State& state)
        : burn_in(s.burn_in), budget(s.budget), seed(s.seed),
          costs(s.costs, s.costs + int(s.experts)), model(s, state, false),
          saved(state.add("cascade", "saved", 1)),
          chances(state.add("cascade", "chances", s.experts * BINS)) {}

    int next(const Item& item) override {
        if (item.number < burn_in) return Policy::next(item);
        int leading = likeliest(item), next = -1;
        double to_beat = leading < 0 ? -INFINITY : chance(item, leading);
        // Now and then an expert is tried out of turn, in case it has become useful.
        int on_trial =
            as_index(uniform(seed, item.number, 0) / TRIAL_SHARE * item.experts, item.experts);
        for (int k = 0; k < item.experts; k++) {
            if (item.asked[k] == 1 || !affordable(item, k)) continue;
            if (double r = k == on_trial ? 2 : threshold(k); r > to_beat) next = k, to_beat = r;
        }
        return next;
    }

    void select(Item& item) override {
        int chosen = likeliest(item);
        item.chosen = chosen, item.belief = model.log_odds(model.predict(item, chosen));
        for (int k = 0; k < item.experts; k++) {
            if (!item.answered(k)) continue;
            double* own = chances + k * BINS;
            for (int bin = 0; bin < BINS; bin++) own[bin] = fade(own[bin], 1 - 1 / RECENT_ANSWERS);
            own[std::max(as_index(chance(item, k) * (BINS - 1e-9), BINS), 0)]++;
        }
    }

    void pay(const Item& item) override {
        if (item.number >= burn_in)
            *saved = std::min(*saved + budget - item.cost, MOST_SAVED * budget);
    }

    void update(const Item& item, const Feedback& feedback) override {
        model.update(item, feedback);
    }

  private:
    static constexpr int BINS = 20;
    static constexpr double TRIAL_SHARE = 0.03, RECENT_ANSWERS = 20, TOP_PRICE = 0.3;
    static constexpr double PRICE_SPAN = 150, MOST_SAVED = 900;  // in items' budgets
    double burn_in, budget, seed;
    Vector costs;
    Correctness model;
    double *saved, *chances;

    double chance(const Item& item, int k) {
        return sigmoid(model.log_odds(model.predict(item, k)));
    }
    int likeliest(const Item& item) {
        return item.best([&](int k) { return chance(item, k); });
    }

    bool affordable(const Item& item, int k) const {
        return item.cost + costs[k] <= std::max(*saved, 0.0) + budget;
    }

    double threshold(int k) const {
        const double* own = chances + k * BINS;
        double price = TOP_PRICE * std::exp(-*saved / (PRICE_SPAN * budget)) * costs[k] / budget;
        double total = 0, above = 0, sum = 0;
        for (int bin = 0; bin < BINS; bin++) total += own[bin] + 0.01;
        for (int bin = BINS - 1;; bin--) {
            double share = (own[bin] + 0.01) / total;
            above += share, sum += share * (bin + 0.5) / BINS;
            if (double r = (sum - price) / above; bin == 0 || r >= (bin - 0.5) / BINS) return r;
        }
    }
};
