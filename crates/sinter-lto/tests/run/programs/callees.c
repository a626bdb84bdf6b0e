void *volatile scale_returns_to;

unsigned scale(unsigned x) {
  scale_returns_to = __builtin_return_address(0);
  return x * 3 + 1;
}

static unsigned flip(unsigned x) { return x ^ 0x55; }
unsigned (*hook)(unsigned) = flip;
