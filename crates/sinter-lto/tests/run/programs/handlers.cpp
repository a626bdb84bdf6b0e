// The loop's handler reuses the number that its function gave a type before the loop.
#include <cstdio>

#define APART __attribute__((noinline))
struct A {};
struct B {};
struct C {};
volatile long sink;

APART void raise(int kind) {
  if (kind == 1) throw A();
  if (kind == 2) throw B();
  if (kind == 3) throw C();
  throw kind;
}

APART void run(int kind, long turns) {
  long right = 0, wrong = 0;
  try {
    raise(kind + 2);
  } catch (A &) {
    std::puts("A");
  } catch (C &) {
    std::puts("C");
  } catch (B &) {
    std::puts("B");
  } catch (...) {
    for (long turn = 0; turn < turns; turn++) {
      sink = turn;
      if (turn % (1 << 24) == 0) try { raise(kind); } catch (B &) { right++; } catch (...) { wrong++; }
    }
  }
  std::printf("%ld %ld end\n", right, wrong);
}

int main(int argc, char **) { run(argc - 1, 1L << 29); }
