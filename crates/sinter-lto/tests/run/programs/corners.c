// What the first tier must do as LLVM does, though C doesn't promise it.
#include <pthread.h>
#include <stdio.h>

#define APART __attribute__((noinline))

// Out of the reach of a 32-bit offset.
char far[3UL << 30], farther[3UL << 30];

// These are jumps, though they share their block's `ret` with another path.
long odd(long n, long sum);
APART long even(long n, long sum) { return n ? odd(n - 1, sum + 1) : sum; }
APART long odd(long n, long sum) { return n ? even(n - 1, sum + 2) : -sum; }
static void *count(void *n) { return (void *)even((long)n, 0); }

APART double floor(double x) { return __builtin_floor(x); }
double (*volatile round_down)(double) = floor;
volatile double large = 1e10;

int main(int argc, char **argv) {
  pthread_t thread;
  pthread_attr_t small;
  void *sum;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 1 << 20);
  pthread_create(&thread, &small, count, (void *)1000000);
  pthread_join(thread, &sum);
  far[argc] = 1, farther[argc] = 2;
  printf("%ld %d %g %d\n", (long)sum, far[3] + farther[3], round_down(argc + .5), (int)large);
  puts("end");
}
