// A recorded stream, played to an engine item by item.
#pragma once
#include "engine.hpp"

// Mirrors `_Tape` in ../engine.py. Arrays run over items, then experts, then classes.
struct Tape {
    int64_t items, delay;
    const double *confidence, *correct;
    const double *score, *prediction, *probabilities, *label;  // each may be null
    const double *labelled, *meta_d;                           // and so may the last
    double* decisions;
};

inline void play(Engine& engine, const Tape& tape) {
    const Settings& s = engine.settings;
    const int64_t size = Item::size(s), slots = tape.delay + 1, experts = s.experts,
                  classes = s.classes;
    Vector waiting(slots * size);
    for (int64_t t = 0; t < tape.items; t++) {
        double* at = &waiting[t % slots * size];
        engine.begin(at, tape.meta_d ? tape.meta_d + t * experts : nullptr);
        Item item(s, at);
        for (int k; (k = engine.policy->next(item)) >= 0;) {
            int64_t cell = t * experts + k;
            engine.tell(item, k, tape.confidence[cell], tape.score ? tape.score[cell] : NAN,
                        tape.prediction ? tape.prediction[cell] : NAN,
                        tape.probabilities + cell * classes);
        }
        engine.decide(item);
        std::copy_n(at, Item::DECISION, tape.decisions + t * Item::DECISION);
        if (int64_t due = t - tape.delay; due >= 0 && tape.labelled[due]) {
            Feedback feedback{tape.correct + due * experts, NAN,
                              tape.label ? tape.label[due] : NAN};
            engine.learn(Item(s, &waiting[due % slots * size]), feedback, !tape.meta_d);
        }
    }
}
