#include "shape.h"

double squared(double x) { return x * x; }

double cubed(double x) { return x * x * x; }
