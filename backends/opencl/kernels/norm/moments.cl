// The mean and the variance of groups of channels. Each piece has its own mean, so a mean that is far larger than the
// deviation costs no accuracy.
#include "pieces.cl"

// A pair is the mean, and the sum of the squared deviations from it.
kernel void moments_of_pieces(global const float* x, global float* pairs, global const Cut* cut) {
  const int channels = cut->channels;
  const Run run = own_run(channels);
  if (run.row >= cut->images * cut->pieces) return;
  const int2 elements = elements_of(cut, run);
  Floats mean = 0;
  for (int i = 0; i < elements.y; ++i) mean += load_float(x + elements.x + i * channels, run.count);
  mean /= (float)elements.y;
  Floats squares = 0;
  for (int i = 0; i < elements.y; ++i) {
    const Floats deviation = load_float(x + elements.x + i * channels, run.count) - mean;
    squares += deviation * deviation;
  }
  global float* pair = pairs + pair_at(cut, run.row, run.column);
  store_float(mean, pair, run.count);
  store_float(squares, pair + channels, run.count);
}

// A team for each group of `width` channels of each image. Where `means` and `variances` are null, the moments become
// the summary of each channel in the group.
kernel void moments_of_groups(global float* pairs, global float* means, global float* variances, global const Cut* cut,
                              int width) {
  local T tree[TEAM];
  const int channels = cut->channels;
  if (is_spare(cut->images * channels / width)) return;
  const int image = own_line() * width / channels;
  const int channel = own_line() * width % channels;
  global const float* first = pairs + pair_at(cut, image * cut->pieces, channel);
  const float count = (float)cut->pixels * width;
  // The means are summed as their small distances from the first.
  const float origin = isfinite(*first) ? *first : 0;
  float sum = 0;
  for (int i = own_member(); i < cut->pieces * width; i += TEAM) {
    sum += (first[pair_at(cut, i / width, i % width)] - origin) * pixels_of(cut, i / width);
  }
  const float mean = origin + TEAM_SUM(sum, tree) / count;
  float squares = 0;
  for (int i = own_member(); i < cut->pieces * width; i += TEAM) {
    global const float* pair = first + pair_at(cut, i / width, i % width);
    squares += pair[channels] + (*pair - mean) * (*pair - mean) * pixels_of(cut, i / width);
  }
  const float variance = TEAM_SUM(squares, tree) / count;
  for (int i = channel + own_member(); i < channel + width; i += TEAM) {
    *(means ? means + i : pairs + summary_at(cut, image, i)) = mean;
    *(variances ? variances + i : pairs + summary_at(cut, image, i) + channels) = variance;
  }
}
