#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **words) {
  char line[20];
  printf("%s %s %s %d %s", words[0], words[1], getenv("WORD"), getpid(), fgets(line, sizeof line, stdin));
  fflush(stdout);
  pause();
}
