// What generated IR doesn't have. It is compiled twice, and each copy calls the other's functions.
#include <alloca.h>
#include <cmath>
#include <csetjmp>
#include <cstdarg>
#include <cstdio>
#include <cstring>

struct Large { long numbers[20]; };
struct alignas(16) Middling { int a, b, c, d, e; };
struct Mixed { double real; long whole; };
struct Failure { int code; };

#define FUNCTIONS(SPACE) namespace SPACE { \
  Large copies(int, int, int, int, int, int, int, Middling, Large, char); \
  Mixed mixed(Mixed, __int128); \
  double variadic(int, ...); \
  bool is_even(long); \
  void fail(int); \
  void check(); }
FUNCTIONS(bitcode)
FUNCTIONS(native)

namespace OWN {
#define APART __attribute__((noinline))
static volatile int three = 3;

Large copies(int a, int, int, int, int, int, int g, Middling middling, Large large, char last) {
  large.numbers[19] += a + g * middling.e + last;
  return large;
}

Mixed mixed(Mixed given, __int128 wide) { return {given.real * 2, given.whole + long(wide >> 64)}; }

double variadic(int count, ...) {
  va_list list, again;
  va_start(list, count);
  va_copy(again, list);
  double sum = va_arg(again, int);
  while (count--)
    sum = sum * 2 + va_arg(list, int), sum += va_arg(list, double);
  return sum;
}

// No stack is deep enough unless these calls are jumps.
bool is_even(long number) {
  if (number < 2)
    return number == 0;
  [[clang::musttail]] return OTHER::is_even(number - 2);
}

void fail(int code) {
  if (code == 1)
    throw Failure{code};
  if (code == 2)
    throw "words";
  if (code == 3)
    throw 3.5;
}

struct Guard {
  int &count;
  ~Guard() { count++; }
};

APART static void guarded(int code, int &count) try {
  Guard guard{count};
  OTHER::fail(code);
} catch (const char *) {
  count += 100;
}

// Its values are in registers of both kinds when the exceptions come.
APART static void exceptions() {
  double real = three;
  long a = three, b = three, c = three;
  int count = 0;
  for (int code = 0; code < 4 * three; code++) {
    real = real * 1.5 + code, a += b, b ^= c * code, c += a;
    try {
      guarded(code % 4, count);
    } catch (Failure &failure) {
      real += failure.code;
    } catch (...) {
      a++;
    }
  }
  std::printf("%g %ld %ld %ld %d\n", real, a, b, c, count);
}

APART static void frames() {
  alignas(256) char aligned[20000];
  for (int turn = 0; turn < three; turn++) {
    char varying[three * 1000 + turn], *more = (char *)alloca(three);
    std::memset(varying, turn, sizeof varying), std::memset(more, 7, three), std::memset(aligned, 9, 20000);
    double sum = OTHER::variadic(7, 1, .5, 2, .5, 3, .5, 4, .5, 5, .5, 6, .5, 7, .5);
    char *volatile address = aligned;
    std::printf("%g %d %d %d\n", sum, varying[three], more[three - 3], int(long(address) % 256));
  }
}

APART static void leap(std::jmp_buf back, int turn) {
  if (turn == 5)
    std::longjmp(back, 1);
}

APART static int jumps(int start) {
  std::jmp_buf back;
  if (setjmp(back))
    return start;
  for (int turn = start;; turn++)
    leap(back, turn);
}

static volatile long double longs[] = {0, -0.0L, 1 / 3.0L, -7.9L, 0x1p62L + 1, NAN};
static volatile double doubles[] = {0, -0.0, 1e-310, -1e-310, 1, -1, INFINITY, -INFINITY, NAN};

APART static void reals() {
  for (long double a : longs)
    for (long double b : longs) {
      long double small = std::fabs(a) < 1e6L ? a : 2, all = (a + b) * 3.25L - a / (b * b + 1) + -small * three;
      std::printf("%d%d%d%d %ld %u %a %a\n", a < b, a >= b, a == b, a != b, long(small * 1e12L), unsigned(small + 9),
                  all == all ? double(all - float(all)) : 0, double(small + doubles[4]));
    }
  for (double it : doubles)
    std::printf("%d%d%d%d\n", __builtin_isfpclass(it, 0x204), __builtin_isfpclass(it, 0x93),
                __builtin_isfpclass(float(it), 0x128), __builtin_isfpclass(it, 0x48));
}

void check() {
  Large large = {{1, 2}};
  large.numbers[19] = three;
  Large copy = OTHER::copies(1, 2, 3, 4, 5, 6, 7, {1, 2, 3, 4, 5}, large, -three);
  Mixed both = OTHER::mixed({1.25, 4}, __int128(-three) << 64);
  std::printf("%ld %ld %ld %g %ld\n", large.numbers[19], copy.numbers[1], copy.numbers[19], both.real, both.whole);
  std::printf("%d %d\n", OTHER::is_even(three * 10000000L), jumps(three));
  exceptions(), frames(), reals();
}
} // namespace OWN

#ifdef MAIN
int main() { bitcode::check(), native::check(); }
#endif
