// The activations of a product. ACTIVATION names one, and each keeps a NaN.
#include "lanes.cl"

static Floats clip(Floats x, float low, float high) { return x < low ? low : (x > high ? high : x); }
static Floats leaky_relu(Floats x, float alpha, float beta) { return x < 0 ? alpha * x : x; }
static Floats sigmoid(Floats x, float alpha, float beta) { return 1 / (1 + exp(-x)); }
static Floats hyperbolic_tangent(Floats x, float alpha, float beta) { return tanh(x); }
static Floats swish(Floats x, float alpha, float beta) { return x / (1 + exp(-alpha * x)); }
static Floats hard_sigmoid(Floats x, float alpha, float beta) { return clip(alpha * x + beta, 0, 1); }
static Floats hard_swish(Floats x, float alpha, float beta) { return x * hard_sigmoid(x, alpha, beta); }
static Floats gelu_erf(Floats x, float alpha, float beta) { return 0.5f * x * erfc(-M_SQRT1_2_F * x); }

// (1 + tanh(u)) / 2 = 1 / (1 + exp(-2 u))
static Floats gelu_tanh(Floats x, float alpha, float beta) {
  return x / (1 + exp(-M_SQRT2_F * M_2_SQRTPI_F * (x + 0.044715f * x * x * x)));
}
