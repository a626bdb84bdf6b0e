#pragma once

#include <memory>
#include <string>

class Shape {
public:
  virtual ~Shape() = default;
  virtual double area() const = 0;
};

std::unique_ptr<Shape> make_circle(double radius);
std::unique_ptr<Shape> make_square(double side);

// Reads a description such as "circle 2". Throws std::invalid_argument.
std::unique_ptr<Shape> parse_shape(const std::string &description);

// Small enough to inline, which only a link-time optimizer can do across files.
double squared(double x);

// Never called, so the link removes it.
double cubed(double x);
