#include "moved.h"
#include <stdio.h>

static volatile int sink;
__attribute__((noinline)) static void on_arrival(void) { sink++; }

__attribute__((noinline)) static void hot_loop(int traps) {
  void *first = 0, *now;
  on_arrival();
  while (!has_moved(&first, now = where()))
    sink++;
  if (traps)
    __builtin_debugtrap();
  printf("%lx %lx\n", (long)first, (long)now);
}

int main(int count, char **words) {
  hot_loop(count == 1);
  return 0;
}
