// Each expert's recent meta-d′, from the outcomes that have come in.
#pragma once
#include "item.hpp"
#include "pooling.hpp"

class Sensitivity {
  public:
    double* const meta_d;  // NaN until known, and while it is undefined: see `find_evidence`

    Sensitivity(const Settings& s, State& state)
        : meta_d(state.add("windows.meta_d", s.experts, NAN)), experts(s.experts), window(s.window),
          update_every(s.update_every), capacity(window * WINDOWS + update_every),
          evidence(experts), evidence_at(experts), undefined(experts),
          seen(state.add("windows.seen", experts)),
          scores(state.add("windows.score", experts * capacity)),
          outcomes(state.add("windows.correct", experts * capacity)) {}

    void update(const Item& item, const Feedback& feedback) {
        bool due = false;
        for (int k = 0; k < experts; k++) {
            if (!known(feedback.correct[k]) || !item.rated(k)) continue;
            int place = slot(k, seen[k]);
            scores[place] = item.score[k];
            outcomes[place] = feedback.correct[k];
            seen[k]++;
            due |= last_update(k) == uint64_t(seen[k]);
        }
        if (due) pool();
    }

  private:
    static constexpr int WINDOWS = 5, FEWEST_TRIALS = 20;
    int experts, window, update_every, capacity;
    // These three follow from the saved state, and are made again after loading.
    std::vector<mirror::Evidence> evidence;
    std::vector<uint64_t> evidence_at;
    std::vector<char> undefined;
    double *seen, *scores, *outcomes;

    // Each expert's trials are kept in a ring.
    int slot(int expert, uint64_t trial) const { return expert * capacity + trial % capacity; }
    uint64_t last_update(int k) const { return uint64_t(seen[k]) / update_every * update_every; }

    // Estimates meta-d′ of all the experts together.
    void pool() {
        std::vector<const mirror::Evidence*> present;
        for (int k = 0; k < experts; k++) {
            if (last_update(k) < FEWEST_TRIALS) continue;
            if (evidence_at[k] != last_update(k)) {
                evidence_at[k] = last_update(k);
                find_evidence(k, evidence_at[k]);
            }
            present.push_back(&evidence[k]);
        }
        Vector means = mirror::pooled_means(present);
        for (size_t i = 0; i < present.size(); i++) {
            int k = present[i] - evidence.data();
            meta_d[k] = undefined[k] ? NAN : means[i];
        }
    }

    // From the windows that end at trial `end`, the latest first. meta-d′ is undefined where the
    // confidences all tie, and where an outcome is a quality, neither right nor wrong.
    void find_evidence(int expert, uint64_t end) {
        std::vector<mirror::Counts> windows;
        uint64_t size = std::min<uint64_t>(window, end);
        std::vector<std::pair<double, bool>> trials(size);
        bool has_quality = false;
        for (; end >= size && windows.size() < WINDOWS; end -= size) {
            for (uint64_t i = 0; i < size; i++) {
                int place = slot(expert, end - size + i);
                trials[i] = {scores[place], outcomes[place] == 1};
                has_quality |= outcomes[place] > 0 && outcomes[place] < 1;
            }
            windows.push_back(mirror::count(trials));
        }
        evidence[expert].set(windows);
        undefined[expert] = has_quality || windows[0].ratings == 1;
    }
};
