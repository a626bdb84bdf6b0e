// Lets a function see that it has got new code.
#pragma once

#include <sys/resource.h>

// If that never happens, the test must fail and not hang.
__attribute__((constructor)) static void limit_time(void) {
  struct rlimit seconds = {60, 60};
  setrlimit(RLIMIT_CPU, &seconds);
}

__attribute__((noinline)) static void *where(void) {
  __asm__ volatile("");
  return __builtin_return_address(0);
}

// `first` starts as null. It must be asked from one place.
#define HAS_MOVED(first) has_moved(&(first), where())

static inline int has_moved(void **first, void *now) {
  if (!*first)
    *first = now;
  // The new code must do some of the work too.
  static int answers;
  return *first != now && ++answers % 100 == 0;
}
