#include "shapes.h"

namespace {
struct Local { int scale; } local = {2};
}

int shapes::measure(const Shape &shape, Hidden *) {
  Row<int, 2> row{{shape.area(), next_ticket()}};
  row.each([](int &cell) { cell *= local.scale; });
  return row.sum() + label(true)[0];
}
