// Hierarchical meta-d' of the mirror model, for several experts over several windows.
// Each arm is one expert in one window. metad/pooling.py has the same priors, without sampling.
functions {
  #include type2/functions.stan
}
data {
  #include type2/data.stan
  int<lower=1> n_experts;
  array[n_arms] int<lower=1, upper=n_experts> expert_of_arm;
}
transformed data {
  type2_store(links, right, wrong, stretch);
}
parameters {
  real group_z;
  real expert_sd_z;
  real<lower=0> window_sd_z;
  // Centred, because up to five windows pin an expert's mean down well.
  vector[n_experts] expert_mean;
  vector[n_arms] window_z;
  vector[sum(links)] pass_logit;
}
transformed parameters {
  real group_mean = 1.5 + 2 * group_z;
  real expert_sd = 0.8 * exp(0.5 * expert_sd_z);
  real window_sd = 0.5 * window_sd_z;
  vector[n_arms] meta_d = expert_mean[expert_of_arm] + window_sd * window_z;
}
model {
  vector[n_arms] height = 0.5 * meta_d;
  if (fused) {
    target += type2_fused(height, -height, pass_logit);
  } else {
    pass_logit ~ type2_plain(height, -height, links, right, wrong, stretch);
  }
  group_z ~ std_normal();
  expert_sd_z ~ std_normal();
  window_sd_z ~ std_normal();
  expert_mean ~ normal(group_mean, expert_sd);
  window_z ~ std_normal();
  pass_logit ~ normal(0, 1.5);
}
