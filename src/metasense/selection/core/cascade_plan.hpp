// Which expert a cascade should run next, by backward induction over the sets of experts run.
//
// A state is such a set, and a bin of the best answer's chance of being right. Items drawn from the
// model give the moves between states. A state is worth the most of stopping, and of running one
// more expert at a price for its cost. This is solved for many prices, each with its mean cost.
#pragma once
#include <numeric>

#include "answer_model.hpp"

class CascadePlan {
  public:
    static constexpr int PRICES = 32;
    std::vector<int> shortlist;  // the experts that the plan may run
    Vector accuracies;           // of all the experts
    double mean_costs[PRICES];

    // In chance of being right, for each item's budget that is spent. Prices fall with `level`.
    static double price(int level) { return TOP_PRICE * std::pow(PRICE_RATIO, -level); }

    // How many levels dearer it is to pay `factor` times as much.
    static int levels_for(double factor) {
        double levels = std::log(factor) / std::log(PRICE_RATIO);
        return std::lround(std::clamp(levels, -1.0 * PRICES, 1.0 * PRICES));
    }

    // `costs` are in items' budgets.
    void make(const AnswerModel& model, const Vector& costs) {
        choose_shortlist(model, costs);
        draw_items(model);
        states.assign(1 << shortlist.size(), {});
        for (int set = states.size() - 1; set >= 0; set--) {
            bin_items(model, set);
            solve(set, costs);
        }
        std::copy_n(states[0].bins[0].cost, PRICES, mean_costs);
    }

    // An expert, or -1 to stop. `asked` has a 1 for each expert that has run.
    int next_expert(const double* asked, double best_chance, int level) const {
        int set = 0;
        for (size_t place = 0; place < shortlist.size(); place++)
            if (asked[shortlist[place]] == 1) set |= 1 << place;
        const Vector& edges = states[set].edges;
        int bin = std::upper_bound(edges.begin(), edges.end(), best_chance) - edges.begin();
        return states[set].bins[bin].next[level];
    }

  private:
    // The work doubles with each expert on the shortlist.
    static constexpr int SHORTLIST = 4;
    static constexpr double AMPLE_SHARE = 0.5;
    // This generator has the lowest weighted worst-case error for this prime, in 17 dimensions.
    static constexpr int ITEMS = 1021, GENERATOR = 228;
    static constexpr int BINS = 24;
    static constexpr double WIDEST_GAP = 0.1;  // between neighbouring chances in one bin
    static constexpr double SECOND_OPINION_MARGIN = 0.005, PLAIN_PLAN_MARGIN = 0.025;
    static constexpr double TOP_PRICE = 3, PRICE_RATIO = 1.3;

    struct Bin {
        double items = 0, chance = 0;
        // At each price: the final chance less the price of what is still spent, and that cost.
        double value[PRICES], cost[PRICES];
        int next[PRICES];
    };
    struct SetOfExperts {
        Vector edges;
        std::vector<Bin> bins;
        std::vector<int> bin_of;  // each drawn item's
    };
    struct DrawnAnswer {
        bool given;
        Evidence evidence;
    };
    int most_accurate, best_affordable;  // on the shortlist
    std::vector<SetOfExperts> states;    // by a bit for each place on the shortlist
    std::vector<DrawnAnswer> drawn;      // items × shortlist

    // Those that are worth most at the price at which a random mix of experts spends the budget.
    void choose_shortlist(const AnswerModel& model, const Vector& costs) {
        const int experts = costs.size();
        Vector worth(experts);
        accuracies.resize(experts);
        for (int k = 0; k < experts; k++) accuracies[k] = model.accuracy(k);
        const double best_cost = costs[argmax(accuracies.data(), experts)];
        for (int level = 0; level < PRICES; level++) {
            for (int k = 0; k < experts; k++) worth[k] = accuracies[k] - price(level) * costs[k];
            double cost = costs[argmax(worth.data(), experts)];
            // A budget far beyond the best expert's cost is better spent on accuracy alone.
            if (cost > 1 || (cost == best_cost && cost > AMPLE_SHARE)) break;
        }
        shortlist.resize(experts);
        std::iota(shortlist.begin(), shortlist.end(), 0);
        std::stable_sort(shortlist.begin(), shortlist.end(),
                         [&](int j, int k) { return worth[j] > worth[k]; });
        shortlist.resize(std::min(experts, SHORTLIST));
        most_accurate = best_affordable = -1;
        for (int k : shortlist) {
            auto beats = [&](int other) { return other < 0 || accuracies[k] > accuracies[other]; };
            if (beats(most_accurate)) most_accurate = k;
            if (costs[k] <= 1 && beats(best_affordable)) best_affordable = k;
        }
    }

    // Dimension 0 of the lattice is the ease. Each kind of draw then has one for each place.
    void draw_items(const AnswerModel& model) {
        enum { CONFIDENCE, OUTCOME, MISTAKE, SIZE, PREDICTS, ANSWERS, RATES };
        constexpr double RIGHT = 0;  // as a prediction
        const double concentration = 1 / model.wrong_agreement - 1;
        const int places = shortlist.size();
        drawn.clear();
        Vector mistakes;
        int point = 0;
        double below = AnswerModel::prior()[0];
        for (int item = 0; item < ITEMS; item++) {
            while (lattice(item, 0) > below) below += AnswerModel::prior()[++point];
            const double ease = model.ease(point);
            const double size = normal_quantile(lattice(item, 1 + SIZE * places));
            mistakes.clear();
            for (int place = 0; place < places; place++) {
                const int k = shortlist[place];
                const ExpertModel& expert = model.experts[k];
                auto draw = [&](int kind) { return lattice(item, 1 + kind * places + place); };
                double confidence = NAN;
                if (draw(RATES) < expert.confidence_share)
                    confidence =
                        expert.confidence_mean + expert.loading * ease +
                        std::sqrt(expert.confidence_variance) * normal_quantile(draw(CONFIDENCE));
                // One draw for all the experts: it is mostly the item that leaves them blank.
                bool blank = lattice(item, 1 + PREDICTS * places) >= expert.prediction_share;
                Signs signs{confidence, size, blank ? NAN : RIGHT};
                if (!blank && draw(OUTCOME) >= expert.chance(ease, signs)) {
                    double seat = draw(MISTAKE) * (mistakes.size() + concentration);
                    signs.prediction = seat < mistakes.size() ? mistakes[int(seat)] : k + 1;
                    mistakes.push_back(signs.prediction);
                }
                bool given = draw(ANSWERS) < expert.answer_share;
                drawn.push_back({given, model.evidence(k, signs)});
            }
        }
    }

    // A coordinate of a point of Korobov's lattice. Such points fill the cube far more evenly than
    // random ones, whose noise would pass for reasons to run an expert.
    double lattice(int item, int dimension) const {
        for (int d = 0; d < dimension; d++) item = item * GENERATOR % ITEMS;
        return (item + 0.5) / ITEMS;
    }

    // Bins hold about equal numbers of items. Equal chances stay together.
    void bin_items(const AnswerModel& model, int set) {
        std::vector<std::pair<double, int>> chances(ITEMS);
        std::vector<Evidence> answers;
        Posterior posterior;
        for (int item = 0; item < ITEMS; item++) {
            answers.clear();
            for (size_t place = 0; place < shortlist.size(); place++) {
                const DrawnAnswer& answer = drawn[item * shortlist.size() + place];
                if ((set >> place & 1) && answer.given) answers.push_back(answer.evidence);
            }
            posterior.update(model, answers);
            chances[item] = {posterior.best_chance(answers), item};
        }
        std::sort(chances.begin(), chances.end());
        SetOfExperts& state = states[set];
        state.bin_of.resize(ITEMS);
        state.bins.emplace_back();
        double last = chances[0].first;
        for (auto [chance, item] : chances) {
            bool full = state.bins.back().items >= ITEMS / BINS && chance > last + 1e-9;
            if (full || chance > last + WIDEST_GAP) {
                state.edges.push_back((last + chance) / 2);
                state.bins.emplace_back();
            }
            state.bins.back().items++;
            state.bins.back().chance += chance;
            state.bin_of[item] = state.bins.size() - 1;
            last = chance;
        }
        for (Bin& bin : state.bins) bin.chance /= bin.items;
    }

    // The best of many estimated gains runs high, so all but the plainest moves must gain this much
    // more than they cost. The plainest are to start with the best expert that the budget pays for,
    // the more so the more of the budget that takes, and to go on to the best of all.
    double margin(int set, int k, const Vector& costs) const {
        if (set) return k == most_accurate ? 0 : SECOND_OPINION_MARGIN;
        if (best_affordable < 0 || k == best_affordable) return 0;
        return PLAIN_PLAN_MARGIN * costs[best_affordable];
    }

    // The larger sets are solved already.
    void solve(int set, const Vector& costs) {
        SetOfExperts& state = states[set];
        for (Bin& bin : state.bins) {
            std::fill_n(bin.value, PRICES, set ? bin.chance : -INFINITY);
            std::fill_n(bin.cost, PRICES, 0);
            std::fill_n(bin.next, PRICES, -1);
        }
        for (size_t place = 0; place < shortlist.size(); place++) {
            if (set >> place & 1) continue;
            const SetOfExperts& after = states[set | 1 << place];
            const int width = after.bins.size();
            Vector moves(state.bins.size() * width);
            for (int item = 0; item < ITEMS; item++)
                moves[state.bin_of[item] * width + after.bin_of[item]]++;
            const int k = shortlist[place];
            for (size_t from = 0; from < state.bins.size(); from++)
                consider(state.bins[from], k, costs[k], margin(set, k, costs), &moves[from * width],
                         after);
        }
    }

    // Makes expert k the bin's next at each price at which it is the best so far.
    static void consider(Bin& bin, int k, double own_cost, double margin, const double* moves,
                         const SetOfExperts& after) {
        double value[PRICES] = {}, cost[PRICES] = {};
        for (size_t to = 0; to < after.bins.size(); to++) {
            if (!moves[to]) continue;
            double share = moves[to] / bin.items;
            for (int level = 0; level < PRICES; level++) {
                value[level] += share * after.bins[to].value[level];
                cost[level] += share * after.bins[to].cost[level];
            }
        }
        double charge = TOP_PRICE * own_cost;
        for (int level = 0; level < PRICES; level++, charge /= PRICE_RATIO) {
            if (value[level] - charge - margin <= bin.value[level]) continue;
            bin.value[level] = value[level] - charge - margin;
            bin.cost[level] = cost[level] + own_cost;
            bin.next[level] = k;
        }
    }
};
