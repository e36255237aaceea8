// Run experts one at a time, and stop once another is not worth its cost.
//
// ../answer_learner.hpp fits a model of the experts' answers, and ../cascade_plan.hpp turns it into
// a plan for each price of spending. This file picks the price that spends the budget.
#pragma once
#include <cstring>

#include "../answer_learner.hpp"
#include "../cascade_plan.hpp"
#include "../policy.hpp"

class Cascade : public Policy {
  public:
    Cascade(const Settings& s, State& state)
        : burn_in(s.burn_in), budget(s.budget), seed(s.seed), memory(s.memory),
          costs(s.costs, s.costs + int(s.experts)), learner(s, state),
          saved(state.add("cascade.saved", 1)), planned_at(state.add("cascade.planned_at", 1)),
          planned_shared(state.add("cascade.planned_shared", 2)),
          planned_experts(state.add("cascade.planned_experts", s.experts * EXPERT_SIZE)) {}

    int next_expert(const Item& item) override {
        if (item.number < burn_in) return Policy::next_expert(item);
        refresh_plan();
        learner.gather(planned, item, answers);
        posterior.update(planned, answers);
        const double best_chance = posterior.best_chance(answers);
        const int level = price_level(item);
        int next = plan.next_expert(item.asked, best_chance, level);
        if (next >= 0 ? !affordable(item, next) : answers.empty())
            next = substitute(item, best_chance, level);
        return next >= 0 ? next : explored(item);
    }

    void select(Item& item) override {
        const AnswerModel& model = learner.model();
        learner.gather(model, item, answers);
        posterior.update(model, answers);
        const int best = posterior.best(answers);
        item.chosen = answers[best].expert;
        item.belief = log_odds(posterior.chance(best));
    }

    void pay(const Item& item) override {
        learner.observe(item);
        if (item.number < burn_in) return;
        *saved = std::min(*saved + budget - item.cost, MOST_SAVED * budget);
        // Early on the model changes fast, and plans are made more often.
        const double interval = PLAN_INTERVAL * std::min(item.number, memory);
        if (!has_kept_model() || item.number >= *planned_at + interval || availability_changed())
            keep_model(item.number);
    }

    void reassess(Item& item) override {
        const AnswerModel& model = learner.model();
        learner.gather(model, item, answers);
        posterior.update(model, answers);
        for (size_t a = 0; a < answers.size(); a++)
            if (answers[a].expert == item.chosen) item.belief = log_odds(posterior.chance(a));
    }

    void learn(const Item& item, const Feedback& feedback) override {
        learner.learn(item, feedback);
    }

  private:
    static constexpr int EXPERT_SIZE = sizeof(ExpertModel) / sizeof(double);
    static constexpr double PLAN_INTERVAL = 0.2;     // of the items so far, or of `memory`
    static constexpr double CHANGE_OF_SHARE = 0.25;  // of calls answered, that calls for a new plan
    static constexpr double OPTIMISM = 0.8;          // in SDs of an expert's log odds
    static constexpr double MOST_SAVED = 900, LARGEST_RESERVE = 30;  // in items' budgets
    static constexpr double RESERVED_CALLS = 10;                     // to the dearest expert
    // Over how many items a shortfall is made up, and a surplus spent.
    static constexpr double ITEMS_TO_SAVE = 80, ITEMS_TO_SPEND = 1000;
    // The share of the budget held back is HELD_BACK · ln(LOW_PRICE / price), up to a limit.
    static constexpr double LOW_PRICE = 0.08, HELD_BACK = 0.2, MOST_HELD_BACK = 0.25;
    // The most that exploration takes, of the items and of the budget.
    static constexpr double EXPLORED_ITEMS = 0.2, EXPLORED_BUDGET = 0.003;
    static constexpr double EXPLORED_BUDGET_AFTER_CHANGE = 0.25;  // more, at a `change` of 1
    static constexpr double EXPLORED_ITEMS_IF_UNKNOWN = 0.5;
    double burn_in, budget, seed, memory;
    Vector costs;
    AnswerLearner learner;
    double* saved;
    // The model behind the plan is saved, and the plan is made from it again after loading.
    double *planned_at, *planned_shared, *planned_experts;
    AnswerModel planned;
    CascadePlan plan;
    std::vector<Evidence> answers;
    Posterior posterior;

    ExpertModel kept_expert(int k) const {
        ExpertModel expert;
        std::memcpy(&expert, planned_experts + k * EXPERT_SIZE, sizeof expert);
        return expert;
    }

    // An expert that has just been added has zeros.
    bool has_kept_model() const { return kept_expert(costs.size() - 1).confidence_variance > 0; }

    // Whether an expert has stopped answering since the plan was made, or has come back.
    bool availability_changed() {
        const AnswerModel& model = learner.model();
        for (size_t k = 0; k < costs.size(); k++)
            if (std::abs(model.experts[k].answer_share - kept_expert(k).answer_share) >
                CHANGE_OF_SHARE)
                return true;
        return false;
    }

    void keep_model(double item_number) {
        AnswerModel model = learner.model();
        // Optimism gets an expert run again once little is known of it.
        for (size_t k = 0; k < costs.size(); k++)
            model.experts[k].intercept += OPTIMISM * learner.uncertainty(k);
        *planned_at = item_number;
        planned_shared[0] = model.mean_ease;
        planned_shared[1] = model.wrong_agreement;
        std::memcpy(planned_experts, model.experts.data(), costs.size() * sizeof(ExpertModel));
    }

    // Makes `plan` that of the kept model, or of the current one until a model is kept.
    void refresh_plan() {
        AnswerModel model = learner.model();
        const size_t bytes = costs.size() * sizeof(ExpertModel);
        if (has_kept_model()) {
            model.mean_ease = planned_shared[0];
            model.wrong_agreement = planned_shared[1];
            std::memcpy(model.experts.data(), planned_experts, bytes);
        }
        if (!planned.experts.empty() && planned.mean_ease == model.mean_ease &&
            std::memcmp(planned.experts.data(), model.experts.data(), bytes) == 0)
            return;
        planned = model;
        Vector in_budgets = costs;
        for (double& cost : in_budgets) cost /= budget;
        plan.make(planned, in_budgets);
    }

    // Aims to spend the budget, more with savings beyond a reserve and less without. Between two
    // prices it draws lots.
    int price_level(const Item& item) const {
        double dearest = 0;
        for (int k : plan.shortlist) dearest = std::max(dearest, costs[k]);
        double reserve = std::min(RESERVED_CALLS * dearest / budget, LARGEST_RESERVE);
        double surplus = *saved / budget - reserve;
        double items = surplus < 0 ? ITEMS_TO_SAVE : std::clamp(item.number, 1.0, ITEMS_TO_SPEND);
        double target = 1 + surplus / items;
        auto outlay = [&](int level) { return plan.mean_costs[level] + held_back(level); };
        int level = 0;
        while (level + 1 < CascadePlan::PRICES && outlay(level + 1) <= target) level++;
        if (level + 1 < CascadePlan::PRICES) {
            double step = outlay(level + 1) - outlay(level);
            if (uniform(seed, item.number, 1) * step < target - outlay(level)) level++;
        }
        // An item that has been dear so far, such as a long one, will be dear for the others too.
        const double relative_cost = learner.relative_cost(item);
        if (relative_cost > 0) level -= CascadePlan::levels_for(relative_cost);
        return std::clamp(level, 0, CascadePlan::PRICES - 1);
    }

    // Where more spending gains little, little is lost by saving for harder items. The savings
    // raise the target in turn, so on steady items the whole budget is spent in the end.
    static double held_back(int level) {
        static const Vector shares = [] {
            Vector found(CascadePlan::PRICES);
            for (int i = 0; i < CascadePlan::PRICES; i++) {
                double share = HELD_BACK * std::log(LOW_PRICE / CascadePlan::price(i));
                found[i] = std::clamp(share, 0.0, MOST_HELD_BACK);
            }
            return found;
        }();
        return shares[level];
    }

    bool affordable(const Item& item, int k) const {
        return item.cost + costs[k] <= std::max(*saved, 0.0) + budget;
    }

    // Where the plan cannot be followed: the affordable expert that gains most by itself, or -1.
    int substitute(const Item& item, double best_chance, int level) const {
        int next = -1;
        double to_beat = answers.empty() ? -INFINITY : best_chance;
        for (int k = 0; k < item.experts; k++) {
            if (item.asked[k] == 1 || !affordable(item, k)) continue;
            double worth = plan.accuracies[k] - CascadePlan::price(level) * costs[k] / budget;
            if (worth > to_beat) {
                next = k;
                to_beat = worth;
            }
        }
        return next;
    }

    // Now and then one more expert is run, in case it has become useful. -1 otherwise.
    int explored(const Item& item) const {
        double draw = uniform(seed, item.number, 0) * item.experts;
        int k = draw;
        double of_budget = EXPLORED_BUDGET + EXPLORED_BUDGET_AFTER_CHANGE * learner.change();
        double share = std::min(EXPLORED_ITEMS, of_budget * budget / costs[k]);
        bool is_failing = planned.experts[k].answer_share < 1 - CHANGE_OF_SHARE;
        if (learner.is_new(k) || is_failing) share = EXPLORED_ITEMS_IF_UNKNOWN;
        bool runs = draw - k < share && item.asked[k] != 1 && affordable(item, k);
        return runs ? k : -1;
    }
};
