// LRN with channels last.
kernel void local_response(global const float* x, global float* y, int count, int channels, int size, float alpha,
                           float beta, float bias) {
  const int item = get_global_id(0);
  if (get_global_id(0) >= count) return;
  const int channel = item % channels;
  float sum = 0;
  for (int i = item - min(channel, (size - 1) / 2); i <= item + min(channels - 1 - channel, size / 2); ++i) {
    sum += x[i] * x[i];
  }
  y[item] = x[item] / pow(bias + alpha * sum, beta);
}
