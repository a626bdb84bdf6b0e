#include "shapes.h"

namespace shapes {

struct Hidden { Row<long, 2> row; Hidden *next; };

int started = next_ticket();

Square::Square(int side) : side(side) {
#ifdef __cpp_exceptions
  if (side < 0) throw Failure{side};
#endif
}

int Square::area() const {
  Row<int, 2> row{{side * side, *label(side > 9) - 's'}};
  return row.sum();
}

int depth(Hidden *hidden) { return hidden ? hidden->row.sum() + depth(hidden->next) : 0; }

}  // namespace shapes
