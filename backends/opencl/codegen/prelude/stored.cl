// How the right factor of a product is kept: as floats, or with STORES_HALVES as float16, which every device can read.
#ifdef STORES_HALVES
#define STORED half
#define READ(from, index) vload_half(index, from)
#else
#define STORED float
#define READ(from, index) (from)[index]
#endif
