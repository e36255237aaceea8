// How the experts' confidences, outcomes and predictions go together. An item has a hidden ease e,
// which is normal with variance 1. For expert k, with x its confidence as a normal score:
//   x ~ normal(confidence_mean + loading · e, confidence_variance)
//   log odds of being right = intercept + ease_weight · e + a broken line in x
//                             + size_weight · size + blank_weight if it has no prediction
// The size is the normal score of what the item's calls cost, beside their usual cost.
// Right answers agree, and wrong ones agree at a rate of their own. Since the model is of the
// answers themselves, it can say what the experts that have not run are likely to add.
#pragma once
#include <array>

#include "numerics.hpp"

// The ease is integrated out on a grid of this many points.
constexpr int EASES = 8;
constexpr double NEAR_ZERO = 1e-6;  // the least chance of any outcome
using ByEase = std::array<double, EASES>;

// The broken line has about a quarter of the answers on each piece.
constexpr int PIECES = 4;
constexpr double KNOTS[PIECES + 1] = {-INFINITY, -0.67, 0, 0.67, INFINITY};

// How much of the way from 0 to this confidence lies on the piece.
inline double on_piece(int piece, double confidence) {
    if (!known(confidence)) return 0;
    const double from = KNOTS[piece], to = KNOTS[piece + 1];
    return std::clamp(confidence, from, to) - std::clamp(0.0, from, to);
}

// What can be seen of an answer before its outcome. NaN stands for what it lacks.
struct Signs {
    double confidence, size, prediction;

    bool blank() const { return !known(prediction); }
};

// Plain numbers only, since a cascade saves these as a flat array.
struct ExpertModel {
    double intercept, ease_weight, slopes[PIECES];
    double size_weight, blank_weight;
    double confidence_mean, loading, confidence_variance;
    // The shares of calls that give an answer, and of answers with a confidence or a prediction.
    double answer_share, confidence_share, prediction_share;

    // A rare blank comes with a kind of item of its own, to which the usual sizes do not apply.
    double counted_size(Signs signs) const {
        bool rare_blank = signs.blank() && prediction_share > 0.5;
        return known(signs.size) && !rare_blank ? signs.size : 0;
    }

    double chance(double ease, Signs signs) const {
        double odds = intercept + ease_weight * ease + size_weight * counted_size(signs) +
                      blank_weight * signs.blank();
        for (int piece = 0; piece < PIECES; piece++)
            odds += slopes[piece] * on_piece(piece, signs.confidence);
        return std::clamp(sigmoid(odds), NEAR_ZERO, 1 - NEAR_ZERO);
    }
};

// What one answer says about the ease.
struct Evidence {
    int expert;
    double prediction;    // NaN if it cannot be compared with others
    double usual_chance;  // the expert's, on a middling item
    ByEase right, wrong;  // the likelihood of its confidence, and of its being right or wrong

    // Takes in the answer's outcome, unless that is NaN.
    void grade(double correct) {
        if (!known(correct)) return;
        correct = std::clamp(correct, NEAR_ZERO, 1 - NEAR_ZERO);
        for (double& likelihood : right) likelihood *= correct;
        for (double& likelihood : wrong) likelihood *= 1 - correct;
    }
};

struct AnswerModel {
    std::vector<ExpertModel> experts;
    double mean_ease;
    double wrong_agreement;  // the chance that two wrong answers agree, or NaN to ignore agreement

    static double offset(int point) { return 0.7 * (point - (EASES - 1) / 2.0); }
    double ease(int point) const { return mean_ease + offset(point); }

    static const ByEase& prior() {
        static const ByEase weights = [] {
            ByEase logs;
            for (int i = 0; i < EASES; i++) logs[i] = -offset(i) * offset(i) / 2;
            softmax(logs.data(), EASES);
            return logs;
        }();
        return weights;
    }

    Evidence evidence(int k, Signs signs) const {
        const ExpertModel& expert = experts[k];
        Evidence found{k,
                       known(wrong_agreement) ? signs.prediction : NAN,
                       expert.chance(mean_ease, {NAN, NAN, signs.prediction}),
                       {},
                       {}};
        for (int i = 0; i < EASES; i++) {
            double density = 1;
            if (known(signs.confidence)) {
                double gap = signs.confidence - expert.confidence_mean - expert.loading * ease(i);
                density = std::exp(-gap * gap / (2 * expert.confidence_variance)) + OUTLIERS;
            }
            double p = expert.chance(ease(i), signs);
            found.right[i] = density * p;
            found.wrong[i] = density * (1 - p);
        }
        return found;
    }

    // The share of calls to expert k that give a right answer.
    double accuracy(int k) const {
        const ExpertModel& expert = experts[k];
        auto chance = [&](double ease, double confidence) {
            double blank = expert.chance(ease, {confidence, NAN, NAN});
            double with_prediction = expert.chance(ease, {confidence, NAN, 0});
            return blank + expert.prediction_share * (with_prediction - blank);
        };
        const double spread = std::sqrt(expert.confidence_variance);
        double sum = 0;
        for (int i = 0; i < EASES; i++) {
            double usual = expert.confidence_mean + expert.loading * ease(i), rated = 0;
            for (int j = 0; j < EASES; j++)
                rated += prior()[j] * chance(ease(i), usual + spread * offset(j));
            double unrated = chance(ease(i), NAN);
            sum += prior()[i] * (unrated + expert.confidence_share * (rated - unrated));
        }
        return expert.answer_share * sum;
    }

    static constexpr double OUTLIERS = 1e-4;  // so that no confidence is impossible
};

// What a set of answers says together. It is reused, to keep its memory.
class Posterior {
  public:
    ByEase ease;                // the chance of each point of the grid
    std::vector<ByEase> right;  // for each answer, its chance of being right at each point

    void update(const AnswerModel& model, const std::vector<Evidence>& answers) {
        ease = AnswerModel::prior();
        right.resize(answers.size());
        int compared = 0;
        for (size_t a = 0; a < answers.size(); a++) compared += known(answers[a].prediction);
        for (size_t a = 0; a < answers.size(); a++) {
            bool alone = compared < 2 || !known(answers[a].prediction);
            for (int i = 0; i < EASES; i++) {
                double either = answers[a].right[i] + answers[a].wrong[i];
                ease[i] *= alone ? either : answers[a].wrong[i];
                right[a][i] = answers[a].right[i] / either;
            }
            normalize();
        }
        if (compared >= 2) weigh_agreement(model, answers, compared);
    }

    double chance(int answer) const { return dot(ease.data(), right[answer].data(), EASES); }

    // The answer to give, or -1 if there is none. Of two that seem about as likely, the one whose
    // expert is usually better more often proves right.
    int best(const std::vector<Evidence>& answers) const {
        int best = -1;
        double top = 0;
        for (size_t a = 0; a < answers.size(); a++) {
            double merit = chance(a) + RECORD_WEIGHT * answers[a].usual_chance;
            if (best < 0 || merit > top) {
                best = a;
                top = merit;
            }
        }
        return best;
    }

    // Of the answer to give, or 0.
    double best_chance(const std::vector<Evidence>& answers) const {
        return answers.empty() ? 0 : chance(best(answers));
    }

  private:
    static constexpr double RECORD_WEIGHT = 0.7;
    static constexpr double LARGEST_ODDS = 1e150;

    void normalize() {
        double total = 0;
        for (double weight : ease) total += weight;
        double scale = 1 / total;
        for (double& weight : ease) weight *= scale;
    }

    // At most one of the predictions is right. Each gets its odds against none being right, with
    // the wrong answers grouped by a Chinese restaurant process.
    void weigh_agreement(const AnswerModel& model, const std::vector<Evidence>& answers,
                         int compared) {
        const double concentration = 1 / model.wrong_agreement - 1;
        ByEase total;
        total.fill(1);
        for (size_t a = 0; a < answers.size(); a++) {
            if (!known(answers[a].prediction)) continue;
            ByEase& odds = right[a];
            odds.fill(1);
            int members = 0;
            for (const Evidence& other : answers) {
                if (other.prediction != answers[a].prediction) continue;
                // How unlikely it was for a wrong answer to open this group, or to join it.
                double surprise = concentration + compared - 1 - members;
                surprise /= members ? members : concentration;
                for (int i = 0; i < EASES; i++)
                    odds[i] = std::min(odds[i] * surprise * other.right[i] / other.wrong[i],
                                       LARGEST_ODDS);
                members++;
            }
            for (int i = 0; i < EASES; i++) total[i] += odds[i] / members;
        }
        for (size_t a = 0; a < answers.size(); a++)
            if (known(answers[a].prediction))
                for (int i = 0; i < EASES; i++) right[a][i] /= total[i];
        for (int i = 0; i < EASES; i++) ease[i] *= total[i];
        normalize();
    }
};
