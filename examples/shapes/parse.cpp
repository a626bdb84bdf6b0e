#include "shape.h"

#include <sstream>
#include <stdexcept>

std::unique_ptr<Shape> parse_shape(const std::string &description) {
  std::istringstream words(description);
  std::string kind;
  double size = 0;
  if (!(words >> kind >> size))
    throw std::invalid_argument("expected a kind and a size");
  if (kind == "circle")
    return make_circle(size);
  if (kind == "square")
    return make_square(size);
  throw std::invalid_argument("unknown kind of shape");
}
