// One arm's type-2 log-likelihood and its gradient. likelihood.hpp compiles this text as C++ and
// hands the same text to OpenCL, so it keeps to what the two languages share.
TYPE2_SHARED(

enum { MAX_LINKS = 11 };

// Wichura (1988), algorithm AS 241: numerator, then denominator, for the centre, the tails and the
// far tails. The highest power comes first.
__constant double QUANTILE[6][8] = {
    {2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987,
     13731.69376550946, 1971.5909503065513, 133.14166789178438, 3.3871328727963665},
    {5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597,
     5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0},
    {0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684,
     3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835},
    {1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008,
     0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0},
    {2.0103343992922881e-07, 2.7115555687434876e-05, 0.0012426609473880784, 0.026532189526576124,
     0.29656057182850487, 1.7848265399172913, 5.463784911164114, 6.657904643501103},
    {2.0442631033899397e-15, 1.421511758316446e-07, 1.8463183175100548e-05, 0.0007868691311456133,
     0.014875361290850615, 0.1369298809227358, 0.599832206555888, 1.0}};

static double rational(int region, double x) {
  double top = 0;
  double bottom = 0;
  for (int i = 0; i < 8; ++i) {
    top = top * x + QUANTILE[2 * region][i];
    bottom = bottom * x + QUANTILE[2 * region + 1][i];
  }
  return top / bottom;
}

static double normal_quantile(double area) {
  double centred = area - 0.5;
  if (fabs(centred) <= 0.425) return centred * rational(0, 0.180625 - centred * centred);
  double depth = sqrt(-log(fmin(area, 1 - area)));
  return copysign(depth <= 5 ? rational(1, depth - 1.6) : rational(2, depth - 5), centred);
}

static double normal_area(double z) { return 0.5 * erfc(-z * 0.7071067811865476); }

static double normal_density(double z) { return 0.3989422804014327 * exp(-0.5 * z * z); }

// `point` holds every arm's right height, then the wrong heights, then the links' logits.
// `result` holds the gradient in that order, then every arm's log-likelihood.
// functions.stan has the plain twin, and explains the terms.
static void type2_arm(int arm, int n_arms, __global const int* first_link,
                      __global const int* all_right, __global const int* all_wrong,
                      __global const double* stretch, __global const double* point,
                      __global double* result) {
  int n_links = first_link[arm + 1] - first_link[arm];
  __global const int* right = all_right + first_link[arm] + arm;
  __global const int* wrong = all_wrong + first_link[arm] + arm;
  __global const double* logit = point + 2 * n_arms + first_link[arm];
  __global double* by_logit = result + 2 * n_arms + first_link[arm];

  double right_height = point[arm];
  double wrong_height = point[n_arms + arm];
  double whole_right = normal_area(right_height);
  double area_right = whole_right;
  double area_wrong = normal_area(wrong_height);
  double value = 0;
  double by_wrong_height = 0;
  double by_later_heights = 0;

  // The slope at a criterion needs the ratings on both sides of it, so each round places one
  // criterion and settles the slope at the one before.
  double stop[MAX_LINKS];
  double by_log_area[MAX_LINKS + 1];
  double density = normal_density(wrong_height);
  double height_by_log_area = 0;
  double weight_below = wrong[0] > 0 ? wrong[0] / area_wrong : 0;
  if (wrong[0] > 0) value -= wrong[0] * log(area_wrong);
  for (int k = 0; k <= n_links; ++k) {
    double next_area = 0;
    double next_density = 0;
    double next_height_by_log_area = 0;
    int wrong_here = wrong[k];
    if (k < n_links) {
      double odds = exp(-fabs(logit[k]));
      double pass = (logit[k] > 0 ? 1 : odds) / (1 + odds);
      stop[k] = (logit[k] > 0 ? odds : 1) / (1 + odds);
      value += right[k] * log(pass) - (right[k] - right[k + 1]) * logit[k];
      by_logit[k] = right[k + 1] - right[k] * pass;
      area_right *= pass;
      wrong_here -= wrong[k + 1];
      if (wrong[k] > 0) {
        double height = normal_quantile(area_right);
        double next_height = wrong_height + stretch[arm] * (height - right_height);
        next_area = normal_area(next_height);
        next_density = normal_density(next_height);
        next_height_by_log_area = stretch[arm] * area_right / normal_density(height);
      }
    }
    double weight = 0;
    if (wrong_here > 0) {
      weight = wrong_here / (area_wrong - next_area);
      value += wrong_here * log(area_wrong - next_area);
    }
    double by_height = density * (weight - weight_below);
    by_wrong_height += by_height;
    if (k > 0) by_later_heights += by_height;
    by_log_area[k] = by_height * height_by_log_area;
    area_wrong = next_area;
    density = next_density;
    height_by_log_area = next_height_by_log_area;
    weight_below = weight;
  }

  // A link's logit moves every criterion from its own upwards.
  double by_later_areas = 0;
  for (int k = n_links; k > 0; --k) {
    by_later_areas += by_log_area[k];
    by_logit[k - 1] += stop[k - 1] * by_later_areas;
  }
  result[arm] = by_later_areas * normal_density(right_height) / whole_right
                - stretch[arm] * by_later_heights;
  result[n_arms + arm] = by_wrong_height;
  result[2 * n_arms + first_link[n_arms] + arm] = value;
}

)
