// Takes the place of Lua's main: runs a script on several threads, each with a state of its own.
#include <pthread.h>
#include <stdlib.h>

#include "lauxlib.h"
#include "lualib.h"

enum { THREADS = 2 };

static void *run(void *script) {
  lua_State *state = luaL_newstate();
  luaL_openlibs(state);
  if (luaL_dofile(state, script)) abort();
  lua_close(state);
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t threads[THREADS];
  if (argc != 2) return 2;
  for (int i = 0; i < THREADS; i++)
    if (pthread_create(&threads[i], NULL, run, argv[1])) abort();
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}
