// Turns the pixels that pool.cl has found into positions in the row-major images.
kernel void pool_positions(global const int* found, global long* positions, int count, int channels, int pixels) {
  const int item = get_global_id(0);
  if (get_global_id(0) >= count) return;
  const int pixel = found[item];
  positions[item] = pixel < 0 ? -1 : (pixel / pixels * channels + item % channels) * pixels + pixel % pixels;
}
