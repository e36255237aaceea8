// What every part is built from: the settings, and the place where it keeps what it learns.
#pragma once
#include "numerics.hpp"

// Mirrors `_Settings` in ../engine.py.
struct Settings {
    double burn_in, seed, memory, alpha, sigma, epsilon, window, update_every;
    double experts, classes, ratings, budget, use_meta_d;
    // Whether each learns from the chosen expert alone, once the burn-in is over.
    double policy_blind, windows_blind;
    const double* costs;
};

// All that is learned lives here, under names, so that saving needs no code in the parts.
class State {
  public:
    struct Field {
        const char *part, *name;
        Vector values;
    };
    std::vector<Field> fields;

    double* add(const char* part, const char* name, int size, double fill = 0) {
        fields.push_back({part, name, Vector(size, fill)});
        return fields.back().values.data();
    }
};

// Indices are stored as doubles, and a loaded file may hold anything: -1 unless below `size`.
inline int as_index(double value, double size) { return value >= 0 && value < size ? value : -1; }
