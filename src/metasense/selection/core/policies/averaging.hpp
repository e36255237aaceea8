// Answer with the likeliest class of the experts' mean probabilities.
#pragma once
#include "../policy.hpp"

struct Averaging : Policy {
    void select(Item& item) override {
        mean.assign(item.classes, 0);
        double answers = 0;
        for (int k = 0; k < item.experts; k++) {
            if (!item.answered(k)) continue;
            answers++;
            for (int c = 0; c < item.classes; c++) mean[c] += std::exp(item.logs_of(k)[c]);
        }
        for (double& p : mean) p = std::min(p / answers, 1.0);
        item.answer_from(mean);
        // A mean is no surer for having more experts behind it, though it is more often right.
        item.belief *= std::sqrt(answers);
    }

  private:
    Vector mean;
};
