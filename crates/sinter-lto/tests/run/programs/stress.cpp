// Threads repeat one computation until they have seen it move as often as the argument says.
#include "moved.h"
#include <cstdio>
#include <cstdlib>
#include <pthread.h>

#define APART __attribute__((noinline))
typedef unsigned long Number;
static volatile int seven = 7;
static thread_local Number state;
static thread_local void *last_place;
static thread_local int moves;

struct Mixer { virtual Number mix(Number x) { return x * 6364136223846793005 + 1; } };
struct Node { virtual Number value(Number x) = 0; };
struct Leaf : Node { Number value(Number x) override { return x >> 7; } };
struct Pair : Node {
  Node *left, *right;
  Pair(Node *left, Node *right) : left(left), right(right) {}
  Number value(Number x) override { return left->value(x) * 3 + right->value(~x); }
};

APART Number picky(Number x) {
  if (x % 1009 == 0)
    throw x;
  return x;
}

APART Number interpret(Number x) {
  static void *const operations[] = {&&add, &&rotate, &&add, &&stop};
  goto *operations[x % 3];
add:
  x += seven * 1001;
  goto *operations[x >> 3 & 3];
rotate:
  x = (x << 5 | x >> 59) + 9;
  goto *operations[x >> 2 & 3];
stop:
  return x;
}

APART Number compute(Mixer &mixer, Node *tree) {
  Number sum = 0, recent[16] = {};
  state = 1;
  for (int row = 0; row < 20; row++) {
    for (int column = 0; column < 100 * seven; column++) {
      state = mixer.mix(state);
      try {
        recent[column % 16] += picky(tree->value(state)) ^ interpret(state);
      } catch (Number thrown) {
        sum ^= thrown;
      }
    }
    for (Number number : recent)
      sum = sum * 31 + number;
    void *place = where();
    moves += place != last_place, last_place = place;
  }
  return sum;
}

static int wanted;
static Mixer *mixer;
static Node *tree;

static void *repeat(void *) {
  Number result = compute(*mixer, tree);
  while (moves < wanted)
    if (compute(*mixer, tree) != result)
      std::abort();
  return (void *)result;
}

int main(int, char **words) {
  wanted = std::atoi(words[1]), mixer = new Mixer;
  tree = new Pair(new Leaf, new Pair(new Leaf, new Leaf));
  pthread_t threads[3];
  for (pthread_t &thread : threads)
    pthread_create(&thread, nullptr, repeat, nullptr);
  for (pthread_t thread : threads) {
    void *result;
    pthread_join(thread, &result);
    std::printf("%p\n", result);
  }
}
