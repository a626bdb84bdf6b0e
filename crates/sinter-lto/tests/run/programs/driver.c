// Gives generated functions many inputs, and prints a hash of what each has written.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern void (*const functions[])(void);
unsigned long in[32], out[8192];

int main(int count, char **words) {
  static const unsigned long edges[] = {
      0, 1, 2, -1, -2, 0x7f, 0x80, 0x8000, 0x7fffffff, 0x80000000, 0xffffffff, -1ul / 2, 1ul << 63,
      0x3ff8000000000000, 0x43e0000000000001, 0x7ff0000000000000, 0xc02000003fc00000, 0x5f0000017f800000};
  unsigned long state = 1;
  for (int number = 0; functions[number]; number++) {
    unsigned long hash = 0;
    for (int round = atoi(words[1]); round; round--) {
      for (int i = 0; i < 32; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        in[i] = state >> 63 ? edges[(state >> 32) % 18] : state << 9 ^ state >> 29;
      }
      memset(out, 0, sizeof out);
      functions[number]();
      for (int i = 0; i < 8192; i++)
        hash = (hash ^ hash >> 31 ^ out[i]) * 0x100000001b3;
    }
    printf("%d %lx\n", number, hash);
  }
}
