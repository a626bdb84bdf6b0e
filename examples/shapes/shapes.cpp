#include "shape.h"

#include <numbers>

namespace {

class Circle final : public Shape {
public:
  explicit Circle(double radius) : radius_(radius) {}
  double area() const override { return std::numbers::pi * squared(radius_); }

private:
  double radius_;
};

class Square final : public Shape {
public:
  explicit Square(double side) : side_(side) {}
  double area() const override { return squared(side_); }

private:
  double side_;
};

} // namespace

std::unique_ptr<Shape> make_circle(double radius) { return std::make_unique<Circle>(radius); }

std::unique_ptr<Shape> make_square(double side) { return std::make_unique<Square>(side); }
