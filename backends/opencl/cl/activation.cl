// The activations of a product. ACTIVATION names one, and each keeps a NaN.
#include "vectors.cl"

Lanes clip(Lanes x, float low, float high) { return x < low ? low : (x > high ? high : x); }
Lanes leaky_relu(Lanes x, float alpha, float beta) { return x < 0 ? alpha * x : x; }
Lanes sigmoid(Lanes x, float alpha, float beta) { return 1 / (1 + exp(-x)); }
Lanes hyperbolic_tangent(Lanes x, float alpha, float beta) { return tanh(x); }
Lanes swish(Lanes x, float alpha, float beta) { return x / (1 + exp(-alpha * x)); }
Lanes hard_sigmoid(Lanes x, float alpha, float beta) { return clip(alpha * x + beta, 0, 1); }
Lanes hard_swish(Lanes x, float alpha, float beta) { return x * hard_sigmoid(x, alpha, beta); }
Lanes gelu_erf(Lanes x, float alpha, float beta) { return 0.5f * x * erfc(-M_SQRT1_2_F * x); }

// (1 + tanh(u)) / 2 = 1 / (1 + exp(-2 u))
Lanes gelu_tanh(Lanes x, float alpha, float beta) {
  return x / (1 + exp(-M_SQRT2_F * M_2_SQRTPI_F * (x + 0.044715f * x * x * x)));
}
