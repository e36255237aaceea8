// The log-likelihood of a run of trials, and its gradient. functions.stan has the plain twin, and
// explains the terms. This text is compiled as C++ and as OpenCL, as type2/lanes.h is.
//
// A pack is four trials, and a run is a few packs with the same subject and response.
TYPE2_SHARED(RUNS_SOURCE,

enum { LANES = 4, MAX_PACKS = 8, MAX_GAPS = 11 };
// The M-ratio above which a trial's levels off.
enum { BEND = 3 };
// The linear predictors of a trial. One for each gap between its response's criteria follows.
enum { LEVEL, D_PRIME, CRITERION, FIRST_GAP };
// The effects of an item.
enum { ITEM_LEVEL, ITEM_D_PRIME, ITEM_CRITERION, ITEM_STRETCH, ITEM_SLOTS };
// The slots of a pack in `data`. One for each column follows.
enum { IS_TRIAL, OUTCOME, SCALE, RATING, IS_TOP, FIRST_COLUMN };
// The slots of a run in `runs`. N_NEEDED counts the gaps that its highest rating needs.
enum { FIRST_PACK, N_PACKS, SUBJECT, RESPONSE, N_NEEDED, RUN_SLOTS };
// The slots of `shape`. The items start at FIRST_ITEM in `point`, and at ITEM_PARTS in `parts`.
enum { TWO_CHOICE, IS_RELATIVE, N_SUBJECTS, N_COLUMNS, N_GAPS, N_ITEMS, FIRST_ITEM, ITEM_PARTS,
       SHAPE_SLOTS };

// NaN, which makes Stan reject the point, where the result would overflow.
static double4 exponential(double4 x) {
  return x < 700.0 ? exp_of_minus(-x) : (double)NAN;
}

// P(rating | stimulus, response), and the slopes of its logarithm.
typedef struct {
  double4 chance;
  double4 by_height;
  double4 by_inner_edge;
  double4 by_outer_edge;
} Rating;

// The rating's edges are distances from meta-c, in SDs. The top rating has no outer one.
static Rating rating_of(double4 height, double4 inner_edge, double4 outer_edge, double4 is_top) {
  double4 zero = 0.0 * is_top;
  double4 one = zero + 1.0;
  double4 whole_density = normal_density(height);
  double4 per_whole = 1.0 / normal_area(height, whole_density);
  double4 inner = height - inner_edge;
  double4 outer = is_top > 0.0 ? zero : height - outer_edge;
  double4 inner_density = normal_density(inner);
  double4 outer_density = is_top > 0.0 ? zero : normal_density(outer);
  // Two areas near 1 would cancel, so take the two small ones on their other side.
  double4 flip = outer > 0.0 ? -one : one;
  double4 outer_area = is_top > 0.0 ? zero : normal_area(flip * outer, outer_density);
  double4 cell = flip * (normal_area(flip * inner, inner_density) - outer_area);
  double4 per_cell = 1.0 / cell;
  Rating rating;
  rating.chance = cell * per_whole;
  rating.by_inner_edge = -inner_density * per_cell;
  rating.by_outer_edge = outer_density * per_cell;
  rating.by_height = (inner_density - outer_density) * per_cell - whole_density * per_whole;
  return rating;
}

// Returns the pack's log-likelihoods, and puts their slope by each predictor in `slope`.
static double4 trial_pack(__global const int* shape, __global const double4* data, double side,
                          int n_gaps, const double4* predictor, double4* slope) {
  double4 zero = 0.0 * data[SCALE];
  double4 inner_edge = zero;
  double4 outer_edge = zero;
  double4 gap[MAX_GAPS];
  for (int k = 0; k < n_gaps; ++k) {
    gap[k] = data[SCALE] * exponential(predictor[FIRST_GAP + k]);
    inner_edge += data[RATING] > (double)k ? gap[k] : zero;
    outer_edge += data[RATING] >= (double)k ? gap[k] : zero;
  }

  double4 toward = 0.5 * data[OUTCOME] * data[SCALE];
  Rating rating;
  if (shape[TWO_CHOICE]) {
    double4 against = side * data[SCALE];
    double4 type1_height = toward * predictor[D_PRIME] - against * predictor[CRITERION];
    double4 density = normal_density(type1_height);
    double4 area = normal_area(type1_height, density);
    // As m_ratio_at in functions.stan, with the slope of its logarithm.
    double4 unbent = exponential(predictor[LEVEL]);
    double4 share = unbent > (double)BEND ? (double)BEND / unbent : zero + 1.0;
    double4 ratio = unbent * share * (2.0 - share);
    double4 by_level = share / (2.0 - share);
    double4 criterion_ratio = shape[IS_RELATIVE] ? ratio : zero + 1.0;
    double4 signal = ratio * toward * predictor[D_PRIME];
    double4 height = signal - criterion_ratio * against * predictor[CRITERION];
    rating = rating_of(height, inner_edge, outer_edge, data[IS_TOP]);
    rating.chance *= area;
    double4 by_type1_height = density / area;
    slope[LEVEL] = by_level * rating.by_height * (shape[IS_RELATIVE] ? height : signal);
    slope[D_PRIME] = toward * (by_type1_height + ratio * rating.by_height);
    slope[CRITERION] = -against * (by_type1_height + criterion_ratio * rating.by_height);
  } else {
    rating = rating_of(toward * predictor[LEVEL], inner_edge, outer_edge, data[IS_TOP]);
    slope[LEVEL] = toward * rating.by_height;
    slope[D_PRIME] = zero;
    slope[CRITERION] = zero;
  }

  for (int k = 0; k < n_gaps; ++k) {
    double4 by_inner = data[RATING] > (double)k ? rating.by_inner_edge : zero;
    double4 by_outer = data[RATING] >= (double)k ? rating.by_outer_edge : zero;
    slope[FIRST_GAP + k] = gap[k] * (by_inner + by_outer);
  }
  for (int q = 0; q < FIRST_GAP + n_gaps; ++q) slope[q] *= data[IS_TRIAL];
  return data[IS_TRIAL] * logarithm(rating.chance);
}

static double4 item_effect(__global const double* effects, __global const int* item) {
  double lanes[LANES];
  for (int lane = 0; lane < LANES; ++lane) lanes[lane] = effects[item[lane]];
  return vload4(0, lanes);
}

// `point` has the matrix of coefficients and then that of item effects, each by columns. The run
// writes to `parts` its value, then its slope by each predictor's coefficient of each column. Each
// trial's slopes by its item's effects go further on.
static void trial_run(int number, __global const int* shape, __global const int* runs,
                      __global const int* item, __global const double4* data,
                      __global const double* point, __global double* parts) {
  __global const int* run = runs + RUN_SLOTS * number;
  int n_columns = shape[N_COLUMNS];
  int n_subjects = shape[N_SUBJECTS];
  int n_predictors = FIRST_GAP + run[N_NEEDED];
  int pack_slots = FIRST_COLUMN + n_columns;
  double side = 2.0 * run[RESPONSE] - 1.0;
  data += run[FIRST_PACK] * pack_slots;
  double4 zero = 0.0 * data[SCALE];

  double4 value = zero;
  double4 slope[MAX_PACKS][FIRST_GAP + MAX_GAPS];
  for (int pack = 0; pack < run[N_PACKS]; ++pack) {
    __global const double4* own = data + pack * pack_slots;
    int place = run[FIRST_PACK] + pack;
    double4 predictor[FIRST_GAP + MAX_GAPS];
    for (int q = 0; q < n_predictors; ++q) {
      int quantity = q < FIRST_GAP ? q : q + run[RESPONSE] * shape[N_GAPS];
      __global const double* coefficient = point + quantity * n_columns * n_subjects + run[SUBJECT];
      double4 sum = zero;
      for (int k = 0; k < n_columns; ++k) sum += own[FIRST_COLUMN + k] * coefficient[k * n_subjects];
      predictor[q] = sum;
    }
    if (shape[N_ITEMS]) {
      __global const double* effects = point + shape[FIRST_ITEM];
      __global const int* items = item + LANES * place;
      predictor[LEVEL] += item_effect(effects + ITEM_LEVEL * shape[N_ITEMS], items);
      predictor[D_PRIME] += item_effect(effects + ITEM_D_PRIME * shape[N_ITEMS], items);
      predictor[CRITERION] += item_effect(effects + ITEM_CRITERION * shape[N_ITEMS], items);
      double4 stretch = item_effect(effects + ITEM_STRETCH * shape[N_ITEMS], items);
      for (int q = FIRST_GAP; q < n_predictors; ++q) predictor[q] += stretch;
    }
    value += trial_pack(shape, own, side, run[N_NEEDED], predictor, slope[pack]);
    if (shape[N_ITEMS]) {
      __global double* item_parts = parts + shape[ITEM_PARTS] + LANES * ITEM_SLOTS * place;
      double4 by_stretch = zero;
      for (int q = FIRST_GAP; q < n_predictors; ++q) by_stretch += slope[pack][q];
      vstore4(slope[pack][LEVEL], ITEM_LEVEL, item_parts);
      vstore4(slope[pack][D_PRIME], ITEM_D_PRIME, item_parts);
      vstore4(slope[pack][CRITERION], ITEM_CRITERION, item_parts);
      vstore4(by_stretch, ITEM_STRETCH, item_parts);
    }
  }

  parts += number * (1 + (FIRST_GAP + shape[N_GAPS]) * n_columns);
  parts[0] = dot(value, zero + 1.0);
  for (int q = 0; q < n_predictors; ++q) {
    for (int k = 0; k < n_columns; ++k) {
      double4 sum = zero;
      for (int pack = 0; pack < run[N_PACKS]; ++pack) {
        sum += data[pack * pack_slots + FIRST_COLUMN + k] * slope[pack][q];
      }
      parts[1 + q * n_columns + k] = dot(sum, zero + 1.0);
    }
  }
}

// One element of the result. A fixed order of addition gives the same draws for the same seed.
static void sum_parts(int element, __global const int* first_term, __global const int* terms,
                      __global const double* parts, __global double* result) {
  double sum = 0.0;
  for (int i = first_term[element]; i < first_term[element + 1]; ++i) sum += parts[terms[i]];
  result[element] = sum;
}

)
