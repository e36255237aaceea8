// Weights that drift, tracked by an extended Kalman filter.
#pragma once
#include "setup.hpp"

// Each weight wanders around `mean` with this variance, and forgets its past in `memory` items.
// Without observations it returns to this prior, so its variance can neither blow up nor reach
// zero.
struct Prior {
    double mean, variance, memory;
};
using Priors = std::vector<Prior>;

// Several independent models with the same priors, such as one for each expert.
class DriftingWeights {
  public:
    DriftingWeights(State& state, const std::string& name, int models, const Priors& given)
        : size(given.size()), priors(given), kept(size), gain(size),
          means(state.add(name + ".mean", models * size)),
          covariances(state.add(name + ".covariance", models * size * size)) {
        for (int i = 0; i < size; i++) {
            kept[i] = std::exp(-1 / priors[i].memory);
            for (int model = 0; model < models; model++) row(model, i)[i] = priors[i].variance;
        }
    }

    // Means are stored as distances from the priors' means.
    double weight(int model, int i) const { return priors[i].mean + means[model * size + i]; }

    double predict(int model, const double* x) const {
        double sum = 0;
        for (int i = 0; i < size; i++) sum += weight(model, i) * x[i];
        return sum;
    }

    double variance(int model, const double* x) const {
        double sum = 0;
        for (int i = 0; i < size; i++) sum += x[i] * dot(row(model, i), x, size);
        return std::max(sum, 0.0);
    }

    // One observation whose log-likelihood has this slope and curvature along x.
    void observe(int model, const double* x, double slope, double curvature) {
        for (int i = 0; i < size; i++) gain[i] = dot(row(model, i), x, size);
        double damping = 1 / (1 + curvature * dot(gain.data(), x, size));
        for (int i = 0; i < size; i++) {
            means[model * size + i] += gain[i] * slope * damping;
            for (int j = 0; j < size; j++)
                row(model, i)[j] -= gain[i] * gain[j] * curvature * damping;
        }
    }

    // Makes weight i less certain.
    void widen(int model, int i, double variance) { row(model, i)[i] += variance; }

    // Moves the weights towards their priors by one item's worth.
    void drift(int model) {
        for (int i = 0; i < size; i++) {
            means[model * size + i] = decay(means[model * size + i], kept[i]);
            for (int j = 0; j < size; j++)
                row(model, i)[j] = decay(row(model, i)[j], kept[i] * kept[j]);
            row(model, i)[i] += (1 - kept[i] * kept[i]) * priors[i].variance;
        }
    }

  private:
    int size;
    Priors priors;
    Vector kept, gain;
    double *means, *covariances;

    // Row i of the covariance matrix.
    double* row(int model, int i) const { return covariances + (model * size + i) * size; }
};

// Log odds after averaging over their own uncertainty (MacKay, 1992).
inline double moderated(double mean, double variance) {
    return mean / std::sqrt(1 + M_PI / 8 * variance);
}
