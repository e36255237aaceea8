// meta-d' of subjects, alone or as a group with a linear model. docs/metad.md gives the maths.
//
// A table is one subject in one cell of the design. A row is a table, or one of its responses in a
// response-specific fit. Its `level` is meta-d' in the mirror model, and else the M-ratio, on a log
// scale where subjects are pooled. Variables that start with d_ do the same for a table's d'.
functions {
  #include type2/functions.stan

  // Draws from N(mean, root * root') for each subject, over the cells. `guess` and `precision` are
  // rough estimates from each subject's own trials. They change no posterior, and only scale z so
  // that it is nearly standard normal whether the data are weak or strong.
  vector subjects_jacobian(matrix z, vector mean, matrix root, data vector guess,
                           data vector precision, data array[] int place) {
    int n = rows(z);
    vector[size(z)] level = zeros_vector(size(z));
    level[place] = mean;
    for (j in 1:cols(z)) {
      int from = (j - 1) * n + 1;
      int to = j * n;
      vector[n] shrink = inv_sqrt(1 + square(root[j, j]) * precision[from:to]);
      vector[n] pull = root[j, j] * precision[from:to] .* (guess[from:to] - level[from:to]);
      vector[n] deviation = shrink .* fma(shrink, pull, z[:, j]);
      // With the deviations' own prior, since Stan lets a transform add only to this term.
      jacobian += sum(log(shrink)) - 0.5 * dot_self(deviation);
      for (i in j:cols(z)) {
        level[(i - 1) * n + 1:i * n] += root[i, j] * deviation;
      }
    }
    return level[place];
  }
}
data {
  #include type2/data.stan
  int<lower=0, upper=1> two_choice;
  int<lower=0, upper=1> pooled;
  int<lower=0, upper=1> joint;
  int<lower=0, upper=1> relative;

  int<lower=1> n_rows;
  int<lower=1> n_subjects;
  int<lower=1> n_cells;
  int<lower=0> n_terms;
  array[n_rows] int<lower=1, upper=n_subjects * n_cells> place;
  vector[n_rows] centre;
  matrix[n_rows, n_terms] basis;
  real<lower=0> sd_scale;
  vector[n_subjects * n_cells] guess;
  vector<lower=0>[n_subjects * n_cells] precision;
  array[n_arms] int<lower=1, upper=n_rows> row_of_arm;

  int<lower=1> d_n_rows;
  int<lower=1> d_n_subjects;
  int<lower=1> d_n_cells;
  int<lower=0> d_n_terms;
  array[d_n_rows] int<lower=1, upper=d_n_subjects * d_n_cells> d_place;
  vector[d_n_rows] d_centre;
  matrix[d_n_rows, d_n_terms] d_basis;
  real<lower=0> d_sd_scale;
  vector[d_n_subjects * d_n_cells] d_guess;
  vector<lower=0>[d_n_subjects * d_n_cells] d_precision;
  array[n_arms] int<lower=1, upper=d_n_rows> table_of_arm;

  vector[d_n_rows] c_guess;
  vector<lower=0>[d_n_rows] c_spread;
  // By stimulus.
  array[2, d_n_rows] int<lower=0> shown;
  array[2, d_n_rows] int<lower=0> said_s2;
  vector<lower=0>[2] scale;
  // By arm: -1 for response S1 and 1 for S2, and 1/SD of its right trials' evidence.
  vector[n_arms] side;
  vector<lower=0>[n_arms] right_scale;
}
transformed data {
  type2_store(links, right, wrong, stretch);
  vector[n_arms] wrong_scale = right_scale .* to_vector(stretch);
}
parameters {
  vector[n_terms] weight;
  vector<lower=0>[pooled * n_cells] sd_z;
  cholesky_factor_corr[n_cells] correlation_root;
  matrix[n_subjects, n_cells] z;

  vector[joint * d_n_terms] d_weight;
  vector<lower=0>[joint * pooled * d_n_cells] d_sd_z;
  cholesky_factor_corr[joint ? d_n_cells : 1] d_correlation_root;
  matrix[joint * d_n_subjects, d_n_cells] d_z;
  vector[joint * d_n_rows] c_z;

  vector[sum(links)] pass_logit;
}
transformed parameters {
  vector[n_rows] level = subjects_jacobian(
    z, centre + basis * weight,
    sd_scale * (pooled ? diag_pre_multiply(sd_z, correlation_root) : correlation_root),
    guess, precision, place);
  vector[joint * d_n_rows] d_prime;
  vector[joint * d_n_rows] c;
  if (joint) {
    d_prime = subjects_jacobian(
      d_z, d_centre + d_basis * d_weight,
      d_sd_scale * (pooled ? diag_pre_multiply(d_sd_z, d_correlation_root) : d_correlation_root),
      d_guess, d_precision, d_place);
    c = fma(c_spread, c_z, c_guess);
  }
}
model {
  vector[n_arms] right_height;
  vector[n_arms] wrong_height;
  if (two_choice) {
    vector[n_arms] ratio = (pooled ? exp(level) : level)[row_of_arm];
    vector[d_n_rows] half_d = 0.5 * (joint ? d_prime : d_guess[d_place]);
    vector[d_n_rows] bias = joint ? c : c_guess;
    vector[n_arms] half_meta_d = ratio .* half_d[table_of_arm];
    vector[n_arms] meta_c = side .* bias[table_of_arm];
    if (relative) {
      meta_c .*= ratio;
    }
    right_height = right_scale .* (half_meta_d - meta_c);
    wrong_height = -wrong_scale .* (half_meta_d + meta_c);
    if (joint) {
      said_s2[1] ~ binomial(shown[1], Phi(-scale[1] * (half_d + bias)));
      said_s2[2] ~ binomial(shown[2], Phi(scale[2] * (half_d - bias)));
    }
  } else {
    right_height = 0.5 * level;
    wrong_height = -right_height;
  }
  if (fused) {
    target += type2_fused(right_height, wrong_height, pass_logit);
  } else {
    pass_logit ~ type2_plain(right_height, wrong_height, links, right, wrong, stretch);
  }

  weight ~ std_normal();
  sd_z ~ std_normal();
  correlation_root ~ lkj_corr_cholesky(2);
  d_weight ~ std_normal();
  d_sd_z ~ std_normal();
  d_correlation_root ~ lkj_corr_cholesky(2);
  c ~ normal(0, 1.5);
  pass_logit ~ normal(0, 3);
}
