int<lower=0, upper=1> fused;
int<lower=1> n_arms;
array[n_arms] int<lower=0> links;
// For each arm in turn, its right and its wrong trials at or above each rating.
array[n_arms + sum(links)] int<lower=0> right;
array[n_arms + sum(links)] int<lower=0> wrong;
// The SD of the right trials' evidence over that of the wrong trials'.
array[n_arms] real<lower=0> stretch;
