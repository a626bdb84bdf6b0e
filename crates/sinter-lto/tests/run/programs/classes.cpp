#include "moved.h"
#include "shape.h"
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <new>
#include <sys/mman.h>

#define APART __attribute__((noinline))

static volatile int three = 3;
static volatile long asked_from;
int sides_of_shape = 3;
int Shape::sides() { return sides_of_shape; }

APART int ask(Shape &shape) {
  asked_from = (long)where();
  return shape.sides();
}

static const char *path;

APART static Shape *load(void *place) {
  void *plugin = dlopen(path, RTLD_NOW);
  if (!plugin)
    std::fprintf(stderr, "%s\n", dlerror()), std::exit(1);
  return ((Shape * (*)(void *)) dlsym(plugin, "get"))(place);
}

static const int PAGE = 4096, LENGTH = PAGE / sizeof(int);
alignas(PAGE) static int numbers[2 * LENGTH];
static volatile long summed_from;

// Nothing in the loop can replace the object, or hear from a thread that did.
APART int same_receiver(Shape &shape, int count) {
  int sum = 0;
#pragma nounroll
  for (int i = 0; i < count; i++)
    sum += shape.sides() * (numbers[i] + 1);
  summed_from = (long)where();
  return sum / count;
}

// The loop comes to a page that it can't read, and the class arrives while it waits.
static void load_meanwhile(int) {
  std::printf("new object %d\n", same_receiver(*load(nullptr), three));
  mprotect(numbers + LENGTH, PAGE, PROT_READ);
}

APART int changing_receiver(Shape *shape) {
  int last = 0, turns_left = -1;
  for (void *first = nullptr; turns_left; turns_left -= turns_left > 0) {
    last = shape->sides();
    if (HAS_MOVED(first) && turns_left < 0)
      shape = load(nullptr), turns_left = three;
  }
  return last;
}

APART int replaced_receiver(Shape &shape) {
  int last = 0, turns_left = -1;
  for (void *first = nullptr; turns_left; turns_left -= turns_left > 0) {
    last = std::launder(&shape)->sides();
    if (HAS_MOVED(first) && turns_left < 0)
      load(&shape), turns_left = three;
  }
  return last;
}

int main(int, char **words) {
  Shape *volatile shape = new Shape;
  path = words[2];
  for (void *first = nullptr; ask(*shape), !has_moved(&first, (void *)asked_from);)
    continue;
  if (std::strcmp(words[1], "old") == 0) {
    for (void *first = nullptr; same_receiver(*shape, three), !has_moved(&first, (void *)summed_from);)
      continue;
    std::signal(SIGSEGV, load_meanwhile);
    mprotect(numbers + LENGTH, PAGE, PROT_NONE);
    std::printf("running loop %d\n", same_receiver(*shape, 2 * LENGTH));
  } else {
    std::printf("last call %d\n", words[1][0] == 'n' ? changing_receiver(shape) : replaced_receiver(*shape));
  }
}
