#pragma once

struct Shape {
  virtual int sides();
};

// In the program. It calls through code that may have been optimized.
int ask(Shape &shape);
