// The type-2 likelihood of all our models. docs/metad.md gives the maths.
//
// An arm is the trials with one response. Its right and wrong heights say how many SDs the mean
// evidence of right and of wrong trials lies beyond the type-1 criterion. Each confidence criterion
// is a link, placed by the share of right trials that pass it, of those that passed the one before.
// A prior on that share says nothing about meta-d'; one on positions would drag accurate experts
// down.

// Defined in likelihood.hpp.
void type2_store(data array[] int links, data array[] int right, data array[] int wrong,
                 data array[] real stretch);
real type2_fused(vector right_height, vector wrong_height, vector pass_logit);

// The twin of type2_fused, for tests and benchmarks: each multinomial as a chain of binomials.
real type2_plain_lpdf(vector pass_logit, vector right_height, vector wrong_height,
                      data array[] int links, data array[] int right, data array[] int wrong,
                      data array[] real stretch) {
  int n_links = rows(pass_logit);
  vector[n_links] pass_right = inv_logit(pass_logit);
  vector[n_links] pass_wrong;
  array[n_links] int below;
  array[n_links] int above;
  int k = 0;
  for (arm in 1:size(links)) {
    real area_right = Phi(right_height[arm]);
    real area_wrong = Phi(wrong_height[arm]);
    real shift = wrong_height[arm] - stretch[arm] * right_height[arm];
    for (link in 1:links[arm]) {
      k += 1;
      area_right *= pass_right[k];
      real next_area = Phi(fma(stretch[arm], inv_Phi(area_right), shift));
      pass_wrong[k] = next_area / area_wrong;
      area_wrong = next_area;
      below[k] = k + arm - 1;
      above[k] = k + arm;
    }
  }
  return binomial_lupmf(right[above] | right[below], pass_right)
         + binomial_lupmf(wrong[above] | wrong[below], pass_wrong);
}
