// It calls `work` until that has `scale` inlined, or else as often as the argument says. With an
// argument of 0 it does so too slowly for anything to become hot.
#include "moved.h"
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

unsigned scale(unsigned);
extern unsigned (*hook)(unsigned);
extern void *volatile scale_returns_to;
static volatile int ten = 10, is_inlined;

__attribute__((noinline)) unsigned work(unsigned x) {
  for (int i = 0; i < ten; i++)
    x = hook(scale(x));
  is_inlined = scale_returns_to == __builtin_return_address(0);
  return x;
}

int main(int count, char **words) {
  long rounds = count > 1 ? atol(words[1]) : 0;
  unsigned expected = 1;
  for (int i = 0; i < 10; i++)
    expected = (expected * 3 + 1) ^ 0x55;
  for (long round = 0; rounds ? round < rounds : !is_inlined; round++) {
    if (work(1) != expected || count > 1 && !rounds && round == 5000)
      return 1;
    if (count > 1 && !rounds)
      usleep(50000);
  }
  puts("right");
}
