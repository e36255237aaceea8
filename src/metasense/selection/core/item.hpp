// One input: the experts' answers, and what was decided. Its label may come much later.
#pragma once
#include "setup.hpp"

// A view of a flat array, the record, which the caller keeps until the feedback comes.
// `record_type` in ../bindings.py mirrors it.
struct Item {
    // The record starts with these numbers. The first DECISION_SIZE are what a replay gives back.
    enum Scalar { CHOSEN, ANSWER, P_CORRECT, COST, NUMBER, BELIEF, PROPOSAL, LEADER, SCALARS };
    // Then comes a value for each expert in each of these, and last the log probabilities.
    enum Column { ASKED, CONFIDENCE, SCORE, PREDICTION, CENTRED, META_D, SUPPORT, COLUMNS };
    static constexpr int DECISION_SIZE = COST + 1;

    int experts, classes;
    double& chosen;  // an expert, or -1
    double& answer;  // a class, or -1
    double& p_correct;
    double& cost;
    double& number;    // how many items were decided before this one began
    double& belief;    // the policy's own log odds that its choice is right, or NaN
    double& proposal;  // this and the next are the metacognitive policy's notes
    double& leader;
    double *asked, *confidence, *score, *prediction;
    double* centred;  // see centring.hpp
    double* meta_d;
    double* support;            // the log odds of each expert's answer under the blend
    double* log_probabilities;  // experts × classes

    static int size(const Settings& s) { return SCALARS + s.experts * (COLUMNS + s.classes); }

    Item(const Settings& s, double* record)
        : experts(s.experts), classes(s.classes), chosen(record[CHOSEN]), answer(record[ANSWER]),
          p_correct(record[P_CORRECT]), cost(record[COST]), number(record[NUMBER]),
          belief(record[BELIEF]), proposal(record[PROPOSAL]), leader(record[LEADER]),
          asked(column(record, ASKED)), confidence(column(record, CONFIDENCE)),
          score(column(record, SCORE)), prediction(column(record, PREDICTION)),
          centred(column(record, CENTRED)), meta_d(column(record, META_D)),
          support(column(record, SUPPORT)), log_probabilities(column(record, COLUMNS)) {}

    bool answered(int expert) const { return asked[expert] == 1 && known(score[expert]); }
    // An answer may come without a confidence. That is then NaN, and its score and `centred` are 0.
    bool rated(int expert) const { return answered(expert) && known(confidence[expert]); }
    double confidence_or_zero(int expert) const { return rated(expert) ? confidence[expert] : 0; }
    const double* logs_of(int expert) const { return log_probabilities + expert * classes; }
    int class_of(int expert) const { return as_index(prediction[expert], classes); }

    bool has_answer() const {
        for (int k = 0; k < experts; k++)
            if (answered(k)) return true;
        return false;
    }

    // The expert with the highest value among those that answered, or -1. A tie goes to the first.
    template <class Value>
    int best(Value value_of) const {
        int best = -1;
        double top = 0;
        for (int k = 0; k < experts; k++) {
            if (!answered(k)) continue;
            double value = value_of(k);
            if (best < 0 || value > top) {
                best = k;
                top = value;
            }
        }
        return best;
    }

    // Answers with the likeliest class.
    void answer_from(const Vector& probabilities) {
        int likeliest = argmax(probabilities.data(), classes);
        answer = likeliest;
        belief = log_odds(probabilities[likeliest]);
    }

    // The score breaks ties, since confidences saturate.
    int most_confident() const {
        auto stated = [&](int k) { return rated(k) ? confidence[k] : -INFINITY; };
        double top = stated(best(stated));
        return best([&](int k) { return stated(k) == top ? score[k] : -INFINITY; });
    }

  private:
    double* column(double* record, Column which) const {
        return record + SCALARS + which * experts;
    }
};

// What one call to an expert gave. `pack_reply` in ../bindings.py mirrors it.
struct Reply {
    int64_t expert, answered;
    double confidence, score, prediction;  // each may be NaN
    double cost;                           // NaN for the expert's usual cost
};

// An outcome is 1 or 0, or a quality between them. The label is a class. NaN stands for unknown.
struct Feedback {
    const double* correct;  // of each expert
    double choice_correct;  // of the answer that was given
    double label;
};
