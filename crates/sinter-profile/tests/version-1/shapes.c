// The program whose training run and samples are saved here, as the first release wrote them.
// Those files must never be made anew.
#define APART __attribute__((noinline))
volatile int sink, turns = 3000;

APART static int square(int side) { return side * side; }
APART static int triangle(int side) {
    int area = 0;
#pragma nounroll
    while (side) area += side-- ^ sink;
    return area;
}

const struct shape { int (*area)(int); } shapes[] = {{square}, {triangle}};
const struct shape *volatile chosen;

APART int scaled(int side) { return 2 * chosen->area(side); }

int main(int argc, char **argv) {
    for (int i = 0; i < turns; i++) {
        chosen = &shapes[i % 3 == 0];
        sink = scaled(argc > 1 ? 50000 : 4) & 1;
    }
}
