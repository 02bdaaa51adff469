// The gradients of a BatchNormalization by the moments of its own batch, which counts as one image here. With
// z = (x - mean) / sqrt(variance + epsilon): dbias = sum(dy), dscale = sum(dy * z), and
// dx = scale / sqrt(variance + epsilon) * (dy - (dbias + z * dscale) / pixels).
#include "pieces.cl"

// A pair is the sum of dy, and that of dy * (x - mean).
kernel void gradient_of_pieces(global const float* dy, global const float* x, global const float* means,
                               global float* pairs, global const Cut* cut) {
  const int channels = cut->channels;
  const Run run = own_run(channels);
  if (run.row >= cut->pieces) return;
  const int2 elements = elements_of(cut, run);
  const Floats mean = load_float(means + run.column, run.count);
  Floats sum = 0;
  Floats weighted = 0;
  for (int i = 0; i < elements.y; ++i) {
    const Floats gradient = load_float(dy + elements.x + i * channels, run.count);
    sum += gradient;
    weighted += gradient * (load_float(x + elements.x + i * channels, run.count) - mean);
  }
  global float* pair = pairs + pair_at(cut, run.row, run.column);
  store_float(sum, pair, run.count);
  store_float(weighted, pair + channels, run.count);
}

// A team for each channel. Its summary is the two factors in dx that do not depend on the pixel.
kernel void gradient_of_channels(global float* pairs, global const float* scale, global const float* variances,
                                 global float* dscale, global float* dbias, global const Cut* cut, float epsilon) {
  local T tree[TEAM];
  const int channels = cut->channels;
  if (is_spare(channels)) return;
  float sum = 0;
  float weighted = 0;
  for (int piece = own_member(); piece < cut->pieces; piece += TEAM) {
    sum += pairs[pair_at(cut, piece, own_line())];
    weighted += pairs[pair_at(cut, piece, own_line()) + channels];
  }
  sum = TEAM_SUM(sum, tree);
  weighted = TEAM_SUM(weighted, tree);
  if (own_member() != 0) return;
  const float factor = 1 / sqrt(variances[own_line()] + epsilon);
  dbias[own_line()] = sum;
  dscale[own_line()] = weighted * factor;
  pairs[summary_at(cut, 0, own_line())] = scale[own_line()] * factor;
  pairs[summary_at(cut, 0, own_line()) + channels] = weighted * factor * factor / cut->pixels;
}

kernel void gradient_of_pixels(global const float* dy, global const float* x, global const float* means,
                               global const float* dbias, global const float* pairs, global float* dx,
                               global const Cut* cut) {
  const Run run = own_run(cut->channels);
  if (run.row >= cut->pixels) return;
  global const float* summary = pairs + summary_at(cut, 0, run.column);
  const Floats deviation = load_float(x + run.position, run.count) - load_float(means + run.column, run.count);
  const Floats shared_part = load_float(dbias + run.column, run.count) * (1.0f / cut->pixels) +
                             deviation * load_float(summary + cut->channels, run.count);
  store_float(load_float(summary, run.count) * (load_float(dy + run.position, run.count) - shared_part),
              dx + run.position, run.count);
}
