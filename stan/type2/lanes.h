// exp, log and the normal distribution, for four numbers at once and without branches. The C library
// takes one number at a time, which would cost most of a gradient.
// This text is compiled as C++ and as OpenCL, so it keeps to what the two languages share.
TYPE2_SHARED(LANES_SOURCE,

// Coefficients run from the lowest power up.
__constant double EXP_SERIES[16] = {
    1.0, 1.0, 0.5, 0.16666666666666666, 0.041666666666666664, 0.008333333333333333,
    0.001388888888888889, 0.0001984126984126984, 2.48015873015873e-05, 2.7557319223985893e-06,
    2.755731922398589e-07, 2.505210838544172e-08, 2.08767569878681e-09, 1.6059043836821613e-10,
    1.1470745597729725e-11, 7.647163731819816e-13};
__constant double ATANH_SERIES[12] = {
    1.0, 0.3333333333333333, 0.2, 0.14285714285714285, 0.1111111111111111, 0.09090909090909091,
    0.07692307692307693, 0.06666666666666667, 0.058823529411764705, 0.05263157894736842,
    0.047619047619047616, 0.043478260869565216};
// A Chebyshev fit of (z + 5) times Mills' ratio, in (z - 5) / (z + 5), for z from 0 to 45.
__constant double MILLS[24] = {
    1.9280810471531578, -1.66786659518896, 1.241547061573866, -0.7859110755465607,
    0.4136447157327102, -0.1732547340866508, 0.05212550241173388, -0.007503282828214177,
    -0.0019999619693718833, 0.0013658592251081657, -0.00014883308447410836,
    -0.00012473599816665998, 4.181468930145511e-05, 9.975960116765057e-06, -6.945189603893365e-06,
    -8.388079822321364e-07, 1.0936011921147606e-06, 1.0091853666224518e-07,
    -1.7571521198814422e-07, -2.1585975001989466e-08, 2.6941225720830102e-08,
    5.589684259176541e-09, -2.8585646228995e-09, -9.42477109272319e-10};
// Wichura (1988), algorithm AS 241: eight terms each for the centre, the tails and the far tails.
__constant double QUANTILE_TOP[24] = {
    3.3871328727963665, 133.14166789178438, 1971.5909503065513, 13731.69376550946,
    45921.95393154987, 67265.7709270087, 33430.57558358813, 2509.0809287301227,
    1.4234371107496835, 4.630337846156546, 5.769497221460691, 3.6478483247632045,
    1.2704582524523684, 0.2417807251774506, 0.022723844989269184, 0.0007745450142783414,
    6.657904643501103, 5.463784911164114, 1.7848265399172913, 0.29656057182850487,
    0.026532189526576124, 0.0012426609473880784, 2.7115555687434876e-05, 2.0103343992922881e-07};
__constant double QUANTILE_BOTTOM[24] = {
    1.0, 42.31333070160091, 687.1870074920579, 5394.196021424751, 21213.794301586597,
    39307.89580009271, 28729.085735721943, 5226.495278852854, 1.0, 2.053191626637759,
    1.6763848301838038, 0.6897673349851, 0.14810397642748008, 0.015198666563616457,
    0.0005475938084995345, 1.0507500716444169e-09, 1.0, 0.599832206555888, 0.1369298809227358,
    0.014875361290850615, 0.0007868691311456133, 1.8463183175100548e-05, 1.421511758316446e-07,
    2.0442631033899397e-15};
// Adding this rounds a number to a whole one, and leaves that in the low bits.
__constant double ROUNDER = 0x1.8p52;
__constant double LN_2_HIGH = 0.693145751953125;
__constant double LN_2_LOW = 1.4286068203094173e-06;

// Four terms at a time, so that the processor can overlap them.
static double4 polynomial(double4 x, __constant double* c, int terms) {
  double4 square = x * x;
  double4 fourth = square * square;
  int i = terms - 4;
  double4 sum = (c[i] + c[i + 1] * x) + (c[i + 2] + c[i + 3] * x) * square;
  for (i -= 4; i >= 0; i -= 4) {
    sum = sum * fourth + ((c[i] + c[i + 1] * x) + (c[i + 2] + c[i + 3] * x) * square);
  }
  return sum;
}

static double4 exp_of_minus(double4 x) {
  double4 shifted = ROUNDER - x * 1.4426950408889634;
  double4 power = shifted - ROUNDER;
  double4 rest = (-x - power * LN_2_HIGH) - power * LN_2_LOW;
  double4 scale = as_double4((as_ulong4(shifted) + 1023) << 52);
  return x > 700.0 ? 0.0 : scale * polynomial(rest, EXP_SERIES, 16);
}

// NaN, which makes Stan reject the point, where an area has rounded to nothing.
static double4 logarithm(double4 x) {
  ulong4 exponent = as_ulong4(x * 1.4142135623730951) >> 52;
  double4 mantissa = as_double4(as_ulong4(x) - ((exponent - 1023) << 52));
  double4 power = as_double4(exponent | 0x4338000000000000) - (ROUNDER + 1023.0);
  double4 ratio = (mantissa - 1.0) / (mantissa + 1.0);
  double4 rest = 2.0 * ratio * polynomial(ratio * ratio, ATANH_SERIES, 12);
  return x > 1e-300 ? power * 0.6931471805599453 + rest : (double)NAN;
}

static double4 normal_density(double4 z) {
  return 0.3989422804014327 * exp_of_minus(0.5 * z * z);
}

static double4 normal_area(double4 z, double4 density) {
  double4 size = z < 0.0 ? -z : z;
  double4 inverse = 1.0 / (size + 5.0);
  double4 tail = density * inverse * polynomial((size - 5.0) * inverse, MILLS, 24);
  return z < 0.0 ? tail : 1.0 - tail;
}

static double4 by_region(double4 centre, double4 depth, __constant double* c) {
  double4 tail = depth <= 5.0 ? polynomial(depth - 1.6, c + 8, 8)
                              : polynomial(depth - 5.0, c + 16, 8);
  return centre >= 0.0 ? polynomial(centre, c, 8) : tail;
}

static double4 normal_quantile(double4 area) {
  double4 off = area - 0.5;
  double4 centre = 0.180625 - off * off;
  double4 depth = sqrt(-logarithm(off < 0.0 ? area : 1.0 - area));
  double4 size = by_region(centre, depth, QUANTILE_TOP) / by_region(centre, depth, QUANTILE_BOTTOM);
  return centre >= 0.0 ? off * size : (off < 0.0 ? -size : size);
}

)
