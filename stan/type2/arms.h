// The type-2 log-likelihood of four arms, and its gradient. functions.stan has the plain twin, and
// explains the terms. This text is compiled as C++ and as OpenCL, as lanes.h is.
TYPE2_SHARED(ARMS_SOURCE,

enum { MAX_LINKS = 11 };
// A pack of four arms has these slots in `point` and in `result`, and then one for each link.
enum { VALUE, RIGHT_HEIGHT, WRONG_HEIGHT, FIRST_LOGIT };
// It has twice as many in `data`: these, then right and wrong trials at or above each rating, then
// two zeros. An arm with fewer links than its neighbours is padded with zeros.
enum { N_LINKS, STRETCH, FIRST_COUNT };

static void type2_pack(int pack, __global const int* first_slot, __global const double4* data,
                       __global const double4* point, __global double4* result) {
  int most_links = first_slot[pack + 1] - first_slot[pack] - FIRST_LOGIT;
  data += 2 * first_slot[pack];
  point += first_slot[pack];
  result += first_slot[pack];
  double4 stretch = data[STRETCH];
  double4 zero = 0.0 * stretch;

  double4 right_density = normal_density(point[RIGHT_HEIGHT]);
  double4 whole_right = normal_area(point[RIGHT_HEIGHT], right_density);
  double4 area_right = whole_right;
  double4 density = normal_density(point[WRONG_HEIGHT]);
  double4 area = normal_area(point[WRONG_HEIGHT], density);
  double4 all_wrong = data[FIRST_COUNT + 1];
  double4 whole_wrong = all_wrong > 0.0 ? area : 1.0;
  double4 value = -all_wrong * logarithm(whole_wrong);
  double4 weight_below = all_wrong / whole_wrong;

  // The slope at a criterion needs the ratings on both sides of it, so each round places one
  // criterion and settles the slope at the one before.
  double4 stop[MAX_LINKS];
  double4 by_log_area[MAX_LINKS + 1];
  double4 height_by_log_area = zero;
  double4 by_first_height = zero;
  double4 by_later_heights = zero;
  for (int k = 0; k <= most_links; ++k) {
    __global const double4* counts = data + FIRST_COUNT + 2 * k;
    double4 next_area = zero;
    double4 next_density = zero;
    double4 next_height_by_log_area = zero;
    if (k < most_links) {
      double4 is_link = data[N_LINKS] - (double)k;
      double4 reached = is_link > 0.0 ? counts[0] : zero;
      double4 logit = point[FIRST_LOGIT + k];
      double4 odds = exp_of_minus(logit < 0.0 ? -logit : logit);
      double4 likelier = 1.0 / (1.0 + odds);
      double4 pass = logit < 0.0 ? odds * likelier : likelier;
      stop[k] = logit < 0.0 ? likelier : odds * likelier;
      value += reached * logarithm(pass) - (reached - counts[2]) * logit;
      result[FIRST_LOGIT + k] = counts[2] - reached * pass;
      area_right *= pass;

      double4 matters = is_link > 0.0 ? counts[1] : zero;
      double4 height = normal_quantile(matters > 0.0 ? area_right : 0.5);
      double4 wrong_height = point[WRONG_HEIGHT] + stretch * (height - point[RIGHT_HEIGHT]);
      next_density = matters > 0.0 ? normal_density(wrong_height) : zero;
      next_area = matters > 0.0 ? normal_area(wrong_height, next_density) : zero;
      next_height_by_log_area = stretch * area_right / normal_density(height);
    }
    double4 wrong_here = counts[1] - counts[3];
    double4 cell = wrong_here > 0.0 ? area - next_area : 1.0;
    double4 weight = wrong_here / cell;
    value += wrong_here * logarithm(cell);
    double4 by_height = density * (weight - weight_below);
    if (k == 0) by_first_height = by_height;
    else by_later_heights += by_height;
    by_log_area[k] = by_height * height_by_log_area;
    area = next_area;
    density = next_density;
    height_by_log_area = next_height_by_log_area;
    weight_below = weight;
  }

  // A link's logit moves every criterion from its own upwards.
  double4 by_later_areas = zero;
  for (int k = most_links; k > 0; --k) {
    by_later_areas += by_log_area[k];
    result[FIRST_LOGIT + k - 1] += stop[k - 1] * by_later_areas;
  }
  result[RIGHT_HEIGHT] = by_later_areas * right_density / whole_right - stretch * by_later_heights;
  result[WRONG_HEIGHT] = by_first_height + by_later_heights;
  result[VALUE] = value;
}

)
