// What each expert's probability of one class says about the others: its habitual confusions.
#pragma once
#include "item.hpp"

// Each class's log odds get a weight for every log probability of every expert. The weights drift
// as DriftingWeights do, but are too many to keep their covariances.
class Confusions {
  public:
    Confusions(const Settings& s, State& state, int first, int count)
        : first(first), count(s.classes <= MOST_CLASSES ? count : 0), classes(s.classes),
          size(this->count * classes), x(size), logits(classes), prior(2.0 / count),
          kept(1 - 1 / (5 * s.memory)), means(state.add("confusions", "mean", classes * size)),
          variances(state.add("confusions", "variance", classes * size, prior)) {}

    const Vector& predict(const Item& item) {
        for (int k = 0; k < count; k++) {
            double *own = &x[k * classes], mean = 0;
            for (int c = 0; c < classes; c++) mean += own[c] = item.logs_of(first + k)[c];
            for (int c = 0; c < classes; c++) own[c] -= mean / classes;
            double length = std::sqrt(dot(own, own, classes) + 1e-9);
            for (int c = 0; c < classes; c++) own[c] /= length;
        }
        for (int c = 0; c < classes; c++) logits[c] = dot(means + c * size, x.data(), size);
        return logits;
    }

    // Of the item that `predict` last saw.
    void observe(int c, double slope, double curvature) {
        double *mean = means + c * size, *variance = variances + c * size, spread = 0;
        for (int i = 0; i < size; i++) spread += variance[i] * x[i] * x[i];
        double damping = 1 / (1 + curvature * spread);
        for (int i = 0; i < size; i++) {
            double gain = variance[i] * x[i];
            mean[i] = fade(mean[i] + gain * slope * damping, kept);
            variance[i] -= gain * gain * curvature * damping;
            variance[i] += (1 - kept * kept) * (prior - variance[i]);
        }
    }

  private:
    // The weights grow with the square of the classes, and soon outnumber any stream's items.
    static constexpr int MOST_CLASSES = 50;
    int first, count, classes, size;
    Vector x, logits;
    double prior, kept, *means, *variances;
};
