#include <stdio.h>
#include <stdlib.h>

__attribute__((used)) void on_trap(void) { exit(puts("end") < 0); }

int main(void) { __builtin_trap(); }
