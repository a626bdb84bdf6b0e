#include "shapes.h"

using namespace shapes;
using shapes::Row;
extern "C" int printf(const char *, ...);

int main() {
  int size = measure(Square(3), nullptr), code = 0;
#ifdef __cpp_exceptions
  try {
    Square impossible(-4);
  } catch (const Failure &failure) {
    code = failure.code;
  }
#endif
  printf("%d %d %d %d %s\n", started, size, code, Row<int, 2>::sums, label(false));
}
