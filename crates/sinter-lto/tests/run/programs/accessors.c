// It calls a function of another file until its own loop has moved to new code.
#include "moved.h"
#include <stdio.h>

int twice(int);

int main(void) {
  int sum = 0, turns = 0;
  for (void *first = 0; !HAS_MOVED(first); turns = (turns + 1) % 1000)
    sum = twice(sum) % 10000;
  puts(sum == 10 * turns ? "right" : "wrong");
}
