#include "shape.h"

#include <cstdio>
#include <stdexcept>

int main() {
  for (const char *description : {"circle 2", "square 3", "blob 4"}) {
    try {
      std::printf("%s: area %.2f\n", description, parse_shape(description)->area());
    } catch (const std::invalid_argument &error) {
      std::printf("%s: %s\n", description, error.what());
    }
  }
}
