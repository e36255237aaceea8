// Plays a recorded stream item by item. `_replay_in_python` in ../runs.py is the plain twin.
#pragma once
#include "engine.hpp"
#include "policy.hpp"

// Mirrors `CoreStream` in ../bindings.py. Arrays run over items, then experts, then classes.
struct Stream {
    int64_t items, delay;
    const double *answered, *confidence, *correct, *labelled;
    const double *score, *prediction, *probabilities, *label, *meta_d, *cost;  // each may be null
    double* decisions;
};

inline double value_at(const double* values, int64_t place) { return values ? values[place] : NAN; }

inline void play(Engine& engine, Policy& policy, const Stream& stream) {
    const Settings& s = engine.settings;
    const int64_t experts = s.experts, classes = s.classes;
    // A ring of the records that wait for their feedback.
    const int64_t record_size = Item::size(s), slots = stream.delay + 1;
    Vector records(slots * record_size);
    auto record_of = [&](int64_t t) { return &records[t % slots * record_size]; };

    for (int64_t t = 0; t < stream.items; t++) {
        double* record = record_of(t);
        engine.begin(record, stream.meta_d ? stream.meta_d + t * experts : nullptr);
        Item item(s, record);
        for (int k = policy.next_expert(item); k >= 0; k = policy.next_expert(item)) {
            int64_t cell = t * experts + k;
            Reply reply{.expert = k,
                        .answered = stream.answered[cell] == 1,
                        .confidence = stream.confidence[cell],
                        .score = value_at(stream.score, cell),
                        .prediction = value_at(stream.prediction, cell),
                        .cost = value_at(stream.cost, cell)};
            engine.tell(item, reply, stream.probabilities + cell * classes);
        }
        if (item.has_answer()) policy.select(item);
        policy.pay(item);
        engine.decide(item);
        std::copy_n(record, Item::DECISION_SIZE, stream.decisions + t * Item::DECISION_SIZE);

        int64_t due = t - stream.delay;
        if (due < 0 || !stream.labelled[due]) continue;
        Item earlier(s, record_of(due));
        Feedback feedback{stream.correct + due * experts, NAN, value_at(stream.label, due)};
        if (stream.delay && earlier.has_answer()) policy.reassess(earlier);
        if (engine.learn(earlier, feedback, !stream.meta_d)) policy.learn(earlier, feedback);
    }
}
