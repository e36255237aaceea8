// Fits the model of answer_model.hpp as the outcomes come, by online EM with weights that drift.
// The likelihood is of what was seen, so an expert that runs on hard items only is not underrated.
#pragma once
#include "answer_model.hpp"
#include "drifting_weights.hpp"
#include "item.hpp"
#include "normal_scores.hpp"
#include "recent_means.hpp"

class AnswerLearner {
  public:
    AnswerLearner(const Settings& s, State& state)
        : burn_in(s.burn_in), memory(s.memory), costs(s.costs, s.costs + int(s.experts)),
          scores(state, "answers.scores", s.experts, s.seed),
          sizes(state, "answers.sizes", 1, s.seed),
          ease(state, "answers.ease", 1,
               {Prior{.mean = 0, .variance = 0.15, .memory = 2 * s.memory}}),
          outcome(state, "answers.outcome", s.experts, outcome_priors(s.memory)),
          confidence(state, "answers.confidence", s.experts, confidence_priors(s.memory)),
          variances(state, "answers.variance", s.experts, {0.8, 10}, s.memory),
          answer_shares(state, "answers.answered", s.experts, {1, 1}, RECENT_CALLS),
          confidence_shares(state, "answers.rated", s.experts, {1, 0.1}, s.memory),
          prediction_shares(state, "answers.predicted", s.experts, {0, 0.1}, s.memory),
          wrong_agreement(state, "answers.wrong_agree", 1, {0.5, 4}, s.memory),
          right_agreement(state, "answers.right_agree", 1, {1, 4}, s.memory),
          ease_shift(state.add("answers.ease_shift", 1)) {
        fitted.experts.resize(s.experts);
    }

    const AnswerModel& model() {
        for (int k = 0; k < int(fitted.experts.size()); k++) {
            fitted.experts[k] = {
                .intercept = outcome.weight(k, LONG_TERM) + outcome.weight(k, SHORT_TERM),
                .ease_weight = outcome.weight(k, EASE),
                .slopes = {},
                .size_weight = outcome.weight(k, SIZE),
                .blank_weight = outcome.weight(k, BLANK),
                .confidence_mean = confidence.weight(k, MEAN),
                .loading = confidence.weight(k, LOADING),
                .confidence_variance = variances[k],
                .answer_share = answer_shares[k],
                .confidence_share = confidence_shares[k],
                .prediction_share = prediction_shares[k],
            };
            for (int piece = 0; piece < PIECES; piece++)
                fitted.experts[k].slopes[piece] =
                    outcome.weight(k, CONFIDENCE) + outcome.weight(k, FIRST_PIECE + piece);
        }
        fitted.mean_ease = ease.weight(0, 0);
        // Free text can be right in many wordings, and then disagreement proves nothing.
        bool comparable = right_agreement[0] > LEAST_RIGHT_AGREEMENT;
        fitted.wrong_agreement = comparable ? wrong_agreement[0] : NAN;
        return fitted;
    }

    // How far expert k's log odds may be from what the model says, as a standard deviation.
    double uncertainty(int k) const {
        Features intercepts = {1, 1};
        intercepts[BLANK] = 1 - prediction_shares[k];
        return std::sqrt(outcome.variance(k, intercepts.data()));
    }

    // Above 0 while the items are much harder or easier than they lately were. The experts may then
    // rank otherwise, even those that have not run since.
    double change() const {
        return std::max(*ease_shift * *ease_shift - USUAL_SHIFT * USUAL_SHIFT, 0.0);
    }

    // Whether expert k is new, so that few calls to it have been seen.
    bool is_new(int k) const { return answer_shares.count(k) < 0.75 * RECENT_CALLS; }

    // What the item's calls have cost, beside their usual cost. NaN unless all gave an answer.
    double relative_cost(const Item& item) const {
        double usual = 0;
        for (int k = 0; k < item.experts; k++) {
            if (item.asked[k] != 1) continue;
            if (!item.answered(k)) return NAN;
            usual += costs[k];
        }
        // Rounded, or the order of a sum would tell equal costs apart.
        return usual > 0 ? std::round(1e6 * item.cost / usual) / 1e6 : NAN;
    }

    // What needs no outcome.
    void observe(const Item& item) {
        sizes.observe(0, relative_cost(item));
        *ease_shift = decay(*ease_shift, 1 - 1 / (UNLABELLED_SHIFT_MEMORY * memory));
        for (int k = 0; k < item.experts; k++) {
            if (item.asked[k] == 1) answer_shares.add(k, item.answered(k));
            if (!item.answered(k)) continue;
            if (item.rated(k)) scores.observe(k, item.score[k]);
            confidence_shares.add(k, known(signs_of(item, k).confidence));
            prediction_shares.add(k, known(item.prediction[k]));
        }
    }

    void learn(const Item& item, const Feedback& feedback) {
        gather(model(), item, answers);
        graded = answers;
        int predictions = 0;
        for (Evidence& answer : graded) {
            answer.grade(feedback.correct[answer.expert]);
            predictions += known(answer.prediction);
        }
        given_all.update(fitted, graded);
        learn_ease(given_all.ease);
        if (item.number >= burn_in) *ease_shift += ease.weight(0, 0) - fitted.mean_ease;
        *ease_shift = decay(*ease_shift, 1 - 1 / (SHIFT_MEMORY * memory));
        // How errors go together matters only to what agreement means. Where there is none to
        // weigh, each outcome is fitted given the confidences alone, as it will be predicted.
        const bool jointly = predictions >= 2;
        if (!jointly) given_confidences.update(fitted, answers);
        const Posterior& posterior = jointly ? given_all : given_confidences;
        for (size_t a = 0; a < answers.size(); a++) {
            const int k = answers[a].expert;
            const Signs signs = signs_of(item, k);
            const double correct = feedback.correct[k];
            if (known(signs.confidence)) learn_confidence(k, signs.confidence, posterior.ease);
            if (jointly)
                learn_outcome(k, signs, correct, posterior.ease, posterior.right[a]);
            else if (known(correct))
                learn_marginal(k, signs, correct, posterior.ease);
        }
        learn_agreement(item, feedback);
        for (int k = 0; k < item.experts; k++) {
            outcome.drift(k);
            outcome.widen(k, LONG_TERM, VARIANCE_OF_CHANGE * change() / memory);
            confidence.drift(k);
        }
    }

    // Fills `answers` with those that the item has so far.
    void gather(const AnswerModel& model, const Item& item, std::vector<Evidence>& answers) const {
        answers.clear();
        for (int k = 0; k < item.experts; k++)
            if (item.answered(k)) answers.push_back(model.evidence(k, signs_of(item, k)));
    }

  private:
    // ../stored_cascade.py knows this order, and the mean of the long-term prior.
    enum { LONG_TERM, SHORT_TERM, CONFIDENCE, EASE, BLANK, SIZE, FIRST_PIECE };
    static constexpr int OUTCOME_WEIGHTS = FIRST_PIECE + PIECES;
    enum { MEAN, LOADING, CONFIDENCE_WEIGHTS };
    using Features = std::array<double, OUTCOME_WEIGHTS>;
    static constexpr double LEAST_RIGHT_AGREEMENT = 0.8;
    static constexpr double RECENT_CALLS = 20;
    static constexpr double USUAL_SHIFT = 0.3;  // of the mean ease, on steady items
    // A shift fades with the outcomes, and slowly without them. In `memory`.
    static constexpr double SHIFT_MEMORY = 0.33, UNLABELLED_SHIFT_MEMORY = 3;
    static constexpr double VARIANCE_OF_CHANGE = 50;  // in `memory` items at a `change` of 1
    double burn_in, memory;
    Vector costs;
    NormalScores scores, sizes;
    DriftingWeights ease, outcome, confidence;
    RecentMeans variances, answer_shares, confidence_shares, prediction_shares;
    RecentMeans wrong_agreement, right_agreement;
    double* ease_shift;  // how far the mean ease has lately moved
    AnswerModel fitted;
    std::vector<Evidence> answers, graded;
    Posterior given_all, given_confidences;

    static Priors outcome_priors(double memory) {
        Priors priors(OUTCOME_WEIGHTS);
        priors[LONG_TERM] = {.mean = 1, .variance = 1, .memory = 50 * memory};
        priors[SHORT_TERM] = {.mean = 0, .variance = 0.03, .memory = 0.5 * memory};
        priors[CONFIDENCE] = {.mean = 0.6, .variance = 0.1, .memory = 20 * memory};
        for (int piece = 0; piece < PIECES; piece++)
            priors[FIRST_PIECE + piece] = {.mean = 0, .variance = 0.06, .memory = 20 * memory};
        priors[EASE] = {.mean = 1.3, .variance = 0.3, .memory = 20 * memory};
        priors[BLANK] = {.mean = 0, .variance = 1, .memory = 100 * memory};
        priors[SIZE] = {.mean = 0, .variance = 0.3, .memory = 100 * memory};
        return priors;
    }

    static Priors confidence_priors(double memory) {
        Priors priors(CONFIDENCE_WEIGHTS);
        priors[MEAN] = {.mean = 0, .variance = 0.1, .memory = 2 * memory};
        priors[LOADING] = {.mean = 0.5, .variance = 0.05, .memory = 20 * memory};
        return priors;
    }

    Signs signs_of(const Item& item, int k) const {
        return {.confidence = item.rated(k) ? scores.of(k, item.score[k]) : NAN,
                .size = sizes.of(0, relative_cost(item)),
                .prediction = item.prediction[k]};
    }

    // All but the ease.
    Features features(int k, Signs signs) const {
        Features x = {1, 1};  // for the intercepts
        x[CONFIDENCE] = known(signs.confidence) ? signs.confidence : 0;
        x[BLANK] = signs.blank();
        x[SIZE] = fitted.experts[k].counted_size(signs);
        for (int piece = 0; piece < PIECES; piece++)
            x[FIRST_PIECE + piece] = on_piece(piece, signs.confidence);
        return x;
    }

    // One step along the gradient of the chance, averaged over the ease.
    void learn_marginal(int k, Signs signs, double correct, const ByEase& weights) {
        double chance = 0, slope = 0, ease_slope = 0;
        for (int i = 0; i < EASES; i++) {
            double p = fitted.experts[k].chance(fitted.ease(i), signs);
            chance += weights[i] * p;
            slope += weights[i] * p * (1 - p);
            ease_slope += weights[i] * p * (1 - p) * fitted.ease(i);
        }
        Features x = features(k, signs);
        x[EASE] = ease_slope / slope;
        const double gain = slope / (chance * (1 - chance));
        outcome.observe(k, x.data(), gain * (correct - chance), gain * slope);
    }

    // Without its outcome, an answer still teaches as much as agreement with the others reveals.
    void learn_outcome(int k, Signs signs, double correct, const ByEase& weights,
                       const ByEase& inferred) {
        if (signs.blank() && !known(correct)) return;
        Features x = features(k, signs);
        for (int i = 0; i < EASES; i++) {
            double weight = weights[i];
            x[EASE] = fitted.ease(i);
            double p = fitted.experts[k].chance(x[EASE], signs);
            double target = known(correct) ? correct : inferred[i];
            double unrevealed = known(correct) ? 0 : target * (1 - target);
            double curvature = std::max(p * (1 - p) - unrevealed, 0.0);
            outcome.observe(k, x.data(), weight * (target - p), weight * curvature);
        }
    }

    void learn_confidence(int k, double score, const ByEase& weights) {
        const ExpertModel& expert = fitted.experts[k];
        double squared_error = 0;
        for (int i = 0; i < EASES; i++) {
            double x[CONFIDENCE_WEIGHTS] = {1, fitted.ease(i)};
            double error = score - expert.confidence_mean - expert.loading * x[LOADING];
            double precision = weights[i] / expert.confidence_variance;
            confidence.observe(k, x, precision * error, precision);
            squared_error += weights[i] * error * error;
        }
        variances.add(k, squared_error);
    }

    // The mean ease is shared, so harder items lower the hopes for experts that did not run, too.
    void learn_ease(const ByEase& weights) {
        double mean = 0, square = 0;
        for (int i = 0; i < EASES; i++) {
            double offset = AnswerModel::offset(i);
            mean += weights[i] * offset;
            square += weights[i] * offset * offset;
        }
        const double one = 1, variance = square - mean * mean;
        ease.observe(0, &one, mean, std::max(1 - variance, 0.0));
        ease.drift(0);
    }

    void learn_agreement(const Item& item, const Feedback& feedback) {
        double pairs[2] = {}, agreeing[2] = {};  // of wrong answers, and of right ones
        for (size_t a = 0; a < answers.size(); a++) {
            for (size_t b = 0; b < a; b++) {
                int j = answers[a].expert, k = answers[b].expert;
                if (!known(item.prediction[j] + item.prediction[k])) continue;
                if (!known(feedback.correct[j] + feedback.correct[k])) continue;
                bool right = feedback.correct[j] >= 0.5;
                if (right != (feedback.correct[k] >= 0.5)) continue;
                pairs[right]++;
                agreeing[right] += item.prediction[j] == item.prediction[k];
            }
        }
        if (pairs[0]) wrong_agreement.add(0, agreeing[0] / pairs[0]);
        if (pairs[1]) right_agreement.add(0, agreeing[1] / pairs[1]);
    }
};
