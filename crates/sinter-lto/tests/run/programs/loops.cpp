// Each loop runs until it has moved to new code, and is then checked against a formula.
#include "moved.h"
#include <csetjmp>
#include <cstdio>

#define APART __attribute__((noinline))
typedef unsigned long Number;
static volatile int seven = 7;

APART bool nested(int width, double step) {
  void *first = nullptr;
  Number rows = 0, sum = 0;
  double total = 0;
  for (bool moved = false; !moved; rows++) {
    Number base = rows * 3;
#pragma nounroll
    for (int column = 0; column < width; column++) {
      sum += base + column, total += step;
      moved |= HAS_MOVED(first);
    }
  }
  return sum == 3 * width * (rows * (rows - 1) / 2) + rows * (width * (width - 1) / 2) && total == step * rows * width;
}

// The addresses of its labels are in memory before it moves, and are used afterwards.
APART bool interpret() {
  void *volatile code[] = {&&add, &&twice, &&add, &&check, &&stop};
  void *volatile *next = code, *first = nullptr;
  Number value = 0, total = 0, rounds = 0;
  goto **next++;
add:
  value += seven;
  goto **next++;
twice:
  value *= 2;
  goto **next++;
check:
  total += value, value = 0, rounds++;
  if (!HAS_MOVED(first))
    next = code;
  goto **next++;
stop:
  return total == 21 * rounds;
}

struct Counts { Number of[8]; };
APART void bump(Number *number) { ++*number; }

APART Counts with_stack(Counts counts, int length) {
  Number variable[length], fixed[2] = {};
  void *first = nullptr;
  variable[3] = 0;
  while (!HAS_MOVED(first))
    bump(&variable[3]), bump(&fixed[seven & 1]), bump(&counts.of[2]);
  counts.of[0] = variable[3], counts.of[1] = fixed[1];
  return counts;
}

struct Guard {
  Number &left;
  APART ~Guard() { left++; }
};

APART Number may_throw(Number x) {
  if (x == 0)
    throw 'x';
  return x;
}

APART bool after_invoke() {
  Number left = 0, sum = 0, turns = 0;
  {
    Guard guard{left};
    void *first = nullptr;
    Number step = may_throw(seven);
    do
      sum += may_throw(step), turns++;
    while (!HAS_MOVED(first));
  }
  return left == 1 && sum == 7 * turns;
}

APART void throwing(Number &left) {
  Guard guard{left};
  void *first = nullptr;
  try {
    for (;;)
      may_throw(!HAS_MOVED(first));
  } catch (int) {
    left += 100;
  } catch (char) {
    throw left += 10;
  }
}

APART bool jumping() {
  static std::jmp_buf back;
  int kept = seven;
  if (setjmp(back))
    return kept == 7;
  for (void *first = nullptr;;)
    if (HAS_MOVED(first))
      std::longjmp(back, 1);
}

// The long invocation makes short ones, which the planner would like to inline.
struct Tree { Number value; Tree *child, *next; };
Tree leaf = {10}, ring = {1, &leaf, &ring}, root = {0, &ring};
static void *first_in_ring;
static Number turns_of_ring;

Number recursive(Tree *tree) {
  Number sum = 0;
  for (Tree *child = tree->child; child; child = child->next) {
    sum += recursive(child);
    if (child->value == 1 && (turns_of_ring++, HAS_MOVED(first_in_ring)))
      break;
  }
  return sum + tree->value;
}

int main() {
  int right = nested(seven * 10, 0.5) + interpret() + after_invoke() + jumping();
  Number total = recursive(&root);
  right += total == 11 * turns_of_ring;
  Counts counts = with_stack({}, seven);
  right += counts.of[0] > 0 && counts.of[0] == counts.of[1] && counts.of[1] == counts.of[2];
  Number left = 0;
  try {
    throwing(left);
  } catch (Number thrown) {
    right += thrown == 10 && left == 11;
  }
  std::printf("%d loops were left\n", right);
}
