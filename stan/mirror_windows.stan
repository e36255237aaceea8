// Hierarchical meta-d' of the mirror model, for several experts over several windows.
// A unit is one expert in one window. docs/metad.md gives the maths.
//
// Each multinomial over ratings is a chain of binomials, one link for each criterion: the trials
// above it, out of those above the criterion before. Stan can send binomials to an OpenCL device.
data {
  int<lower=1> n_experts;
  int<lower=1> n_units;
  int<lower=1> n_criteria;
  array[n_units] int<lower=1, upper=n_experts> expert_of_unit;
  // A unit's criteria are adjacent and rising. Ties leave some units fewer than others.
  array[n_criteria] int<lower=1, upper=n_units> unit_of_criterion;
  // Links of correct trials, then links of wrong trials. These must be data:
  // an offloaded array from transformed data crashes CmdStan 2.39.
  array[2 * n_criteria] int<lower=0> reached;
  array[2 * n_criteria] int<lower=0> passed;
}
parameters {
  real group_z;
  real expert_sd_z;
  real<lower=0> window_sd_z;
  // Centred, because up to five windows pin an expert's mean down well.
  vector[n_experts] expert_mean;
  vector[n_units] window_z;
  // Criteria are placed by the share of correct trials that pass them. A prior on that share
  // says nothing about meta-d'; one on their positions would drag accurate experts down.
  vector[n_criteria] pass_z;
}
transformed parameters {
  real group_mean = 1.5 + 2 * group_z;
  real expert_sd = 0.8 * exp(0.5 * expert_sd_z);
  real window_sd = 0.5 * window_sd_z;
  vector[n_units] meta_d = expert_mean[expert_of_unit] + window_sd * window_z;
}
model {
  vector[n_criteria] pass_correct = inv_logit(1.5 * pass_z);
  vector[n_criteria] pass_wrong;
  // The area of each evidence distribution above the criterion reached so far.
  real area_correct;
  real area_wrong;
  for (k in 1:n_criteria) {
    real m = meta_d[unit_of_criterion[k]];
    if (k == 1 || unit_of_criterion[k] != unit_of_criterion[k - 1]) {
      area_correct = Phi(m / 2);
      area_wrong = Phi(-m / 2);
    }
    area_correct *= pass_correct[k];
    real next_area_wrong = Phi(inv_Phi(area_correct) - m);
    pass_wrong[k] = next_area_wrong / area_wrong;
    area_wrong = next_area_wrong;
  }
  passed ~ binomial(reached, append_row(pass_correct, pass_wrong));

  // Only std_normal: any other prior would make its own trip to the device.
  group_z ~ std_normal();
  expert_sd_z ~ std_normal();
  window_sd_z ~ std_normal();
  window_z ~ std_normal();
  pass_z ~ std_normal();
  target += std_normal_lupdf((expert_mean - group_mean) / expert_sd) - n_experts * log(expert_sd);
}
