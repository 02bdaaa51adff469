// Normalizes by the summaries that moments.cl has left.
#include "pieces.cl"

kernel void normalize_groups(global const float* x, global const float* scale, global const float* bias,
                             global const float* pairs, global float* y, global const Cut* cut, float epsilon) {
  const Run run = own_run(cut->channels);
  if (run.row >= cut->images * cut->pixels) return;
  global const float* summary = pairs + summary_at(cut, run.row / cut->pixels, run.column);
  const Floats factor =
      load_float(scale + run.column, run.count) / sqrt(load_float(summary + cut->channels, run.count) + epsilon);
  const Floats deviation = load_float(x + run.position, run.count) - load_float(summary, run.count);
  store_float(deviation * factor + load_float(bias + run.column, run.count), y + run.position, run.count);
}
