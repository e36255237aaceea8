// The functions that ../bindings.py declares. A `record` is the memory behind an Item.
#include "make_policy.hpp"
#include "replay.hpp"

// A policy, with the settings and the state that it was built on.
struct OwnedPolicy {
    const Settings settings;
    State state;
    const std::unique_ptr<Policy> policy;

    OwnedPolicy(const char* name, const Settings& s)
        : settings(s), policy(make_policy(name, s, state)) {}
};

// Mirrors `feedback_type` in ../bindings.py.
enum FeedbackPlace { CHOICE_CORRECT, LABEL, FIRST_EXPERT };

static Feedback feedback_in(const double* values) {
    return {values + FIRST_EXPERT, values[CHOICE_CORRECT], values[LABEL]};
}

#ifdef _WIN32
#define API extern "C" __declspec(dllexport)
#else
#define API extern "C"
#endif

// Null if memory ran out.
API Engine* engine_create(const Settings* settings) {
    try {
        return new Engine(*settings);
    } catch (const std::exception&) {
        return nullptr;
    }
}

API void engine_destroy(Engine* engine) { delete engine; }

API State* engine_state(Engine* engine) { return &engine->state; }

API void engine_begin(Engine* engine, double* record) { engine->begin(record, nullptr); }

API void engine_tell(Engine* engine, double* record, const Reply* reply,
                     const double* probabilities) {
    Item item(engine->settings, record);
    engine->tell(item, *reply, probabilities);
}

API void engine_decide(Engine* engine, double* record) {
    Item item(engine->settings, record);
    engine->decide(item);
}

// Leaves in `values` only what the policy may see, and says whether that is anything.
API bool engine_learn(Engine* engine, double* record, double* values) {
    Item item(engine->settings, record);
    Feedback feedback = feedback_in(values);
    bool any_left = engine->learn(item, feedback, true);
    values[CHOICE_CORRECT] = feedback.choice_correct;
    values[LABEL] = feedback.label;
    std::copy_n(feedback.correct, item.experts, values + FIRST_EXPERT);
    return any_left;
}

// Null if memory ran out, or if there is no such policy.
API OwnedPolicy* policy_create(const char* name, const Settings* settings) {
    try {
        auto owned = std::make_unique<OwnedPolicy>(name, *settings);
        return owned->policy ? owned.release() : nullptr;
    } catch (const std::exception&) {
        return nullptr;
    }
}

API void policy_destroy(OwnedPolicy* owned) { delete owned; }

API State* policy_state(OwnedPolicy* owned) { return &owned->state; }

API int policy_next_expert(OwnedPolicy* owned, double* record) {
    return owned->policy->next_expert(Item(owned->settings, record));
}

API void policy_select(OwnedPolicy* owned, double* record) {
    Item item(owned->settings, record);
    owned->policy->select(item);
}

API void policy_pay(OwnedPolicy* owned, double* record) {
    owned->policy->pay(Item(owned->settings, record));
}

API void policy_reassess(OwnedPolicy* owned, double* record) {
    Item item(owned->settings, record);
    owned->policy->reassess(item);
}

API void policy_learn(OwnedPolicy* owned, double* record, const double* values) {
    owned->policy->learn(Item(owned->settings, record), feedback_in(values));
}

// Describes one field of a state, and gives its size, or -1 past the last.
API int state_field(State* state, int number, const char** name, int* expert, double** values) {
    if (number >= int(state->fields.size())) return -1;
    State::Field& field = state->fields[number];
    *name = field.name.c_str();
    *expert = field.expert;
    *values = field.values.data();
    return field.values.size();
}

// False if memory ran out.
API bool replay(Engine* engine, OwnedPolicy* owned, const Stream* stream) {
    try {
        play(*engine, *owned->policy, *stream);
        return true;
    } catch (const std::exception&) {
        return false;
    }
}
