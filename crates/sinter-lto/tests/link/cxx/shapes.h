// Uses no library header, so that it compiles for any target.
namespace shapes {

enum class Unit : char { metre, foot };
struct Failure { int code; };
struct Hidden;

template <typename T, int N> struct Row {
  T cells[N];
  static inline int sums = 0;
  T sum() const {
    ++sums;
    T total{};
    for (const T &cell : cells) total += cell;
    return total;
  }
  template <typename F> void each(F visit) { for (T &cell : cells) visit(cell); }
};

struct Shape {
  virtual ~Shape() {}
  virtual int area() const = 0;
  Unit unit = Unit::metre;
  unsigned flags : 3;
};

struct Square final : Shape {
  explicit Square(int side);
  int area() const override;
  int side;
};

inline int next_ticket() {
  static int tickets = 100;
  return ++tickets;
}

static const char *label(bool big) { return big ? "big" : "small"; }

int measure(const Shape &shape, Hidden *hidden);
extern int started;

}  // namespace shapes
