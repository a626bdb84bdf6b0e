#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))
static volatile int seven = 7;

__attribute__((constructor(200))) static void later(void) { puts("constructor 200"); }
__attribute__((constructor(101))) static void sooner(void) { puts("constructor 101"); }
__attribute__((destructor)) static void last(void) { puts("end"); }
static void at_exit(void) { puts("atexit"); }

APART static double mixed(int count, ...) {
  va_list list;
  va_start(list, count);
  double sum = 0;
  while (count--)
    sum += va_arg(list, int), sum += va_arg(list, double);
  va_end(list);
  return sum;
}

static jmp_buf back;
APART static void dive(int depth) {
  if (!depth)
    longjmp(back, 5);
  dive(depth - 1);
  puts("unreached");
}

APART static int labels(const char *code) {
  static void *const absolute[] = {&&add, &&twice, &&stop};
  static const int relative[] = {&&add - &&add, &&twice - &&add, &&stop - &&add};
  int value = 0;
  goto *absolute[*code++ - '0'];
add:
  value += seven;
  goto *(&&add + relative[*code++ - '0']);
twice:
  value *= 2;
  goto *absolute[*code++ - '0'];
stop:
  return value;
}

APART int target(int x) { return x + seven; }
int another_name(int) __attribute__((alias("target")));
int (*volatile in_data)(int) = target;
APART static void *own_address(void) { return own_address; }
static int (*choose(void))(int) { return in_data; }
int chosen(int) __attribute__((ifunc("choose")));
__attribute__((aligned(256))) APART static int aligned(void) { return seven; }
extern int absent(void) __attribute__((weak));

int table[4] = {1, 2, 3, 4};
extern int same_table[4] __attribute__((alias("table")));
__attribute__((used, section("listed"))) static const int listed_a = 11, listed_b = 22;
extern const int __start_listed[], __stop_listed[];

__attribute__((used)) static int for_assembly(void) { return 99; }
__asm__(".text\nin_assembly: jmp for_assembly\n");
int in_assembly(void);

static int compare(const void *a, const void *b) { return *(const int *)b - *(const int *)a; }
// A static of this name must not get the calls that LLVM makes up.
APART static int bcmp_(void) __asm__("__divti3");
APART static int bcmp_(void) { return seven; }

// Numbered labels, in several functions that are compiled one after another.
#define COUNT_UP(name)                                                                             \
  APART static int name(int x) {                                                                   \
    __asm__("1: incl %0; cmpl %1, %0; jl 1b" : "+r"(x) : "i"(sizeof #name) : "cc");                \
    return x;                                                                                      \
  }
COUNT_UP(up) COUNT_UP(upper) COUNT_UP(uppermost) COUNT_UP(top)

APART static int frames(void) {
  void *all[16];
  return backtrace(all, 16);
}

APART static long deep(long n) { return n ? (deep(n - 1) ^ n) % 1000003 + seven : 0; }
struct wide { long words[9]; };
APART static struct wide by_value(struct wide w, float a, long double b) {
  w.words[8] += a + b;
  return w;
}

int main(int count, char **words) {
  atexit(at_exit);
  printf("%d %s %s\n", count, words[1], words[2]);
  errno = 42;
  printf("%g\n", mixed(2, 1, 0.5, 2, 0.25));
  printf("errno %d\n", errno);
  int jumped = setjmp(back);
  if (!jumped)
    dive(seven);
  printf("%d %d\n", jumped, labels("010112"));
  printf("%d %d %d %d %d\n", in_data == target, in_data == another_name,
         dlsym(RTLD_DEFAULT, "target") == (void *)target, own_address() == (void *)own_address,
         dlsym(RTLD_DEFAULT, "puts") == (void *)puts);
  int (*volatile pointer)(void) = aligned;
  printf("%d %d %d\n", chosen(1), (int)((uintptr_t)pointer % 256), !absent);
  same_table[seven - 6] = 9;
  qsort(table, 4, sizeof(int), compare);
  printf("%d %d %d\n", table[0], (int)(__stop_listed - __start_listed), in_assembly());
  unsigned __int128 big = (unsigned __int128)seven << 100;
  printf("%lu %g %d\n", (unsigned long)(big / (seven + 4) >> 60), fmod(seven, 4.5), bcmp_());
  printf("%d %ld\n", frames() > 2, deep(150000));
  printf("%ld\n", by_value((struct wide){.words[8] = seven}, seven, 2.5L * seven).words[8]);
  printf("%d\n", up(-seven) + upper(-seven) + uppermost(-seven) + top(-seven));
  return 3;
}
