#include "shape.h"

extern "C" int printf(const char *, ...);
inline void *operator new(decltype(sizeof 0), void *place) { return place; }

struct Square : Shape {
  int sides() override { return 4; }
};
static Square square;

__attribute__((constructor)) static void start() { printf("constructor %d\n", ask(square)); }

extern "C" Shape *get(void *place) { return place ? new (place) Square : &square; }
