// Statistics of the channels of images with channels last, in two stages. The pixels of each image are cut into pieces.
// The first stage leaves a pair of numbers for each channel of each piece in the scratch memory, as
// [image][piece][2][channel], and the second adds them up in a fixed order.
#include "team.cl"

typedef struct {
  int images;
  int pixels;
  int channels;
  // Of each image, and the pixels in each but the last.
  int pieces;
  int piece_pixels;
} Cut;

static int pixels_of(global const Cut* cut, int piece) {
  return min(cut->piece_pixels, cut->pixels - piece * cut->piece_pixels);
}

// Of the first number of a pair. `piece` counts through all images.
static int pair_at(global const Cut* cut, int piece, int channel) { return 2 * piece * cut->channels + channel; }

// Where the second stage may leave a further pair for each channel of each image.
static int summary_at(global const Cut* cut, int image, int channel) {
  return pair_at(cut, cut->images * cut->pieces + image, channel);
}

// The elements that an item of the first stage reads, which lie `channels` apart.
static int2 elements_of(global const Cut* cut, Run run) {
  const int piece = run.row % cut->pieces;
  const int first = (run.row / cut->pieces * cut->pixels + piece * cut->piece_pixels) * cut->channels + run.column;
  return (int2)(first, pixels_of(cut, piece));
}
