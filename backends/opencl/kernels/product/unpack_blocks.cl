// Dequantizes rows of packed codes, one element for each item. At most one kind of zero points is not null.

static int code_at(global const uchar* packed, int index, int bits) {
  return (packed[index / (8 / bits)] >> (index % (8 / bits) * bits)) & ((1 << bits) - 1);
}

kernel void unpack_blocks(global const uchar* codes, global const float* scales, global const uchar* packed_zeros,
                          global const float* float_zeros, global float* result, int count, int depth, int bits,
                          int block_size) {
  const int at = get_global_id(0);
  if (at >= count) return;
  const int row = at / depth, block = at % depth / block_size, blocks = (depth + block_size - 1) / block_size;
  float zero = float_zeros ? float_zeros[row * blocks + block] : 1 << (bits - 1);
  if (packed_zeros) zero = code_at(packed_zeros + row * ((blocks * bits + 7) / 8), block, bits);
  const int code = code_at(codes + row * blocks * (block_size / 8 * bits), at % depth, bits);
  result[at] = (code - zero) * scales[row * blocks + block];
}
