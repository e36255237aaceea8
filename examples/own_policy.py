"""A policy of your own: ask the cheapest expert first, and go on only while in doubt.

metasense replay examples/answers.csv --policy examples/own_policy.py:CheapFirst
"""

import math

from metasense.selection import Choice, Policy, check_policy

BINS = 5  # of confidence, from 0 to 1
SURE_ENOUGH = 0.85


class CheapFirst(Policy):
    """Learns how often each expert is right at each level of its confidence."""

    name = "cheap_first"

    def __init__(self, setup):
        super().__init__(setup)
        if setup.ratings:
            raise ValueError("the confidences must be probabilities")
        self.by_cost = sorted(setup.experts, key=setup.costs.get) if setup.costs else setup.experts
        # One imagined right answer and one wrong one keep each chance away from 0 and 1.
        self.right = {expert: [1] * BINS for expert in setup.experts}
        self.seen = {expert: [2] * BINS for expert in setup.experts}

    def next_expert(self, item):
        past_burn_in = item.number >= self.setup.settings.burn_in
        if past_burn_in and any(self.chance(item, name) >= SURE_ENOUGH for name in item.answers):
            return None
        return next((name for name in self.by_cost if name not in item.asked), None)

    def select(self, item):
        best = max(item.answers, key=lambda name: self.chance(item, name))
        chance = self.chance(item, best)
        return Choice(best, log_odds=math.log(chance / (1 - chance)))

    def learn(self, item, feedback):
        for expert, correct in feedback.correct.items():
            level = self.level(item, expert)
            self.right[expert][level] += correct
            self.seen[expert][level] += 1

    def state(self):
        return {"right": self.right, "seen": self.seen}

    def restore(self, state):
        self.right = state["right"]
        self.seen = state["seen"]

    def inherit(self, earlier):
        self.right |= earlier.right
        self.seen |= earlier.seen

    def level(self, item, expert):
        return min(int(item.answers[expert].confidence * BINS), BINS - 1)

    def chance(self, item, expert):
        level = self.level(item, expert)
        return self.right[expert][level] / self.seen[expert][level]


if __name__ == "__main__":
    check_policy(CheapFirst)
    print("cheap_first passes every check.")
