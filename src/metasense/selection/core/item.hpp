// One input: the experts' answers, and what was decided. Its label may come much later.
#pragma once
#include "setup.hpp"

// A view of a flat array that the caller owns, and keeps until the feedback comes.
struct Item {
    enum { DECISION = 4, HEADER = 8, COLUMNS = 7 };
    int experts, classes;
    // The first four are the decision, which ../engine.py reads.
    double &chosen, &answer, &p_correct, &cost;
    double &number, &belief, &proposal, &leader;
    double *asked, *confidence, *score, *prediction, *centred, *meta_d, *support;
    double* log_probabilities;

    static int size(const Settings& s) { return HEADER + s.experts * (COLUMNS + s.classes); }

    Item(const Settings& s, double* at)
        : experts(s.experts), classes(s.classes), chosen(at[0]), answer(at[1]), p_correct(at[2]),
          cost(at[3]), number(at[4]), belief(at[5]), proposal(at[6]), leader(at[7]),
          asked(at + HEADER), confidence(asked + experts), score(confidence + experts),
          prediction(score + experts), centred(prediction + experts), meta_d(centred + experts),
          support(meta_d + experts), log_probabilities(support + experts) {}

    bool answered(int expert) const { return asked[expert] == 1 && known(score[expert]); }
    const double* logs_of(int expert) const { return log_probabilities + expert * classes; }
    int class_of(int expert) const { return as_index(prediction[expert], classes); }

    // The expert with the highest value among those that answered. A tie goes to the first.
    template <class Value>
    int best(Value value) const {
        int best = -1;
        double top = 0;
        for (int k = 0; k < experts; k++) {
            if (!answered(k)) continue;
            if (double found = value(k); best < 0 || found > top) best = k, top = found;
        }
        return best;
    }

    void answer_from(const Vector& probabilities) {
        int likeliest = argmax(probabilities.data(), classes);
        answer = likeliest, belief = log_odds(probabilities[likeliest]);
    }

    // The score breaks ties, since confidences saturate.
    int most_confident() const {
        double top = confidence[best([&](int k) { return confidence[k]; })];
        return best([&](int k) { return confidence[k] == top ? score[k] : -INFINITY; });
    }
};

// NaN stands for all that is unknown.
struct Feedback {
    const double* correct;  // of each expert
    double right;           // of the answer that was given
    double label;
};
