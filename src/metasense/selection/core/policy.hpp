// The C++ side of `Policy` in ../policy.py, which explains each step.
#pragma once
#include "item.hpp"

struct Policy {
    virtual ~Policy() = default;

    // The next expert to run, or -1 for no more. It must change nothing.
    virtual int next_expert(const Item& item) {
        for (int k = 0; k < item.experts; k++)
            if (item.asked[k] != 1) return k;
        return -1;
    }

    // Sets `chosen` to an expert that answered, or `answer` to a class. A policy with a model of
    // its own also sets `belief`, the log odds that this is right.
    virtual void select(Item& item) = 0;

    // After every item, also one that nobody answered.
    virtual void pay(const Item&) {}

    // Before `learn`: sets `belief` to what the policy would now make of the choice that it made.
    virtual void reassess(Item&) {}

    virtual void learn(const Item&, const Feedback&) {}
};
