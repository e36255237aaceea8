// The functions that ../engine.py calls.
#include "replay.hpp"

extern "C" {

Engine* create(const char* policy, const Settings* settings) {
    try {
        auto engine = std::make_unique<Engine>(policy, *settings);
        return engine->policy ? engine.release() : nullptr;
    } catch (const std::exception&) {
        return nullptr;
    }
}

void destroy(Engine* engine) { delete engine; }

int item_size(Engine* engine) { return Item::size(engine->settings); }

// The field's size, or -1 past the last.
int field(Engine* engine, int number, const char** part, const char** name, double** values) {
    if (number >= int(engine->state.fields.size())) return -1;
    auto& field = engine->state.fields[number];
    *part = field.part, *name = field.name, *values = field.values.data();
    return field.values.size();
}

// `begin` and `tell` return the next expert to run, or -1.
int begin(Engine* engine, double* at) {
    engine->begin(at, nullptr);
    return engine->policy->next(Item(engine->settings, at));
}

int tell(Engine* engine, double* at, int expert, double confidence, double score, double prediction,
         const double* probabilities) {
    Item item(engine->settings, at);
    engine->tell(item, expert, confidence, score, prediction, probabilities);
    return engine->policy->next(item);
}

void decide(Engine* engine, double* at) {
    Item item(engine->settings, at);
    engine->decide(item);
}

void learn(Engine* engine, double* at, const double* correct, double right, double label) {
    engine->learn(Item(engine->settings, at), {correct, right, label}, true);
}

// False if memory ran out.
bool replay(Engine* engine, const Tape* tape) {
    try {
        play(*engine, *tape);
        return true;
    } catch (const std::exception&) {
        return false;
    }
}
}
