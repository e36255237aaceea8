"""Other libraries' selectors, from confidences alone. Each yields its choice for every item."""

from mabwiser.mab import MAB, LearningPolicy
from vowpalwabbit import Workspace

BURN_IN = 100


def mabwiser(confidence, correct):
    """LinUCB with chosen-only feedback, started from all the outcomes of the burn-in."""
    arms = list(range(confidence.shape[1]))
    bandit = MAB(arms, LearningPolicy.LinUCB(alpha=0.5))
    contexts = confidence[:BURN_IN].repeat(len(arms), axis=0)
    bandit.fit(arms * BURN_IN, correct[:BURN_IN].ravel(), contexts)
    for context, outcomes in zip(confidence[BURN_IN:, None], correct[BURN_IN:], strict=True):
        yield (arm := bandit.predict(context))
        bandit.partial_fit([arm], [outcomes[arm]], context)


def vowpal_wabbit(confidence, correct):
    """Cost-sensitive one-against-all, with full feedback."""
    learner = Workspace(f"--csoaa {confidence.shape[1]} --quiet")
    for item, (context, outcomes) in enumerate(zip(confidence, correct, strict=True)):
        features = "| " + " ".join(f"c{k}:{value}" for k, value in enumerate(context))
        if item >= BURN_IN:
            yield learner.predict(features) - 1
        costs = " ".join(f"{k + 1}:{1 - outcome}" for k, outcome in enumerate(outcomes))
        learner.learn(f"{costs} {features}")
