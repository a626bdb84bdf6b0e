#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))
static volatile int seven = 7;

// Many functions, so that some are first called while others are being compiled.
#define ONE(n) APART static int step##n(int x) { return x * seven + n; }
#define FOUR(n) ONE(n##0) ONE(n##1) ONE(n##2) ONE(n##3)
#define ALL FOUR(1) FOUR(2) FOUR(3) FOUR(4) FOUR(5) FOUR(6) FOUR(7) FOUR(8)
ALL
#undef ONE
#define ONE(n) step##n,
static int (*const steps[])(int) = {ALL};

static __thread long own = 100, zeroed[50];
static pthread_barrier_t start;

static void *work(void *number) {
  pthread_barrier_wait(&start);
  for (int i = 0; i < 20000; i++)
    own += steps[(i + (long)number) % 16](i), zeroed[i % 50]++;
  return (void *)(own + zeroed[49]);
}

static volatile int ticks, from_ticks;
static void tick(int signal) {
  if (ticks < 8)
    from_ticks += steps[16 + ticks](ticks), ticks++;
}

static int entries(const char *path) {
  DIR *folder = opendir(path);
  int count = 0;
  while (readdir(folder))
    count++;
  return closedir(folder), count;
}

int main(void) {
  printf("threads %d, no child %d\n", entries("/proc/self/task"), wait(NULL) < 0 && errno == ECHILD);
  for (int file = 3; file < 256; file++)
    close(file);
  signal(SIGALRM, tick);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
  for (int i = 0; ticks < 8; i++)
    steps[24 + i % 4](i), free(malloc(100));
  setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
  printf("ticks %d\n", from_ticks);

  pthread_t threads[4];
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 32768);
  pthread_barrier_init(&start, NULL, 4);
  for (long i = 0; i < 4; i++)
    pthread_create(&threads[i], &small, work, (void *)i);
  for (int i = 0; i < 4; i++) {
    void *result;
    pthread_join(threads[i], &result);
    printf("thread %ld, main %ld\n", (long)result, own);
  }

  fflush(stdout);
  int status, ends[2];
  if (!fork())
    exit(steps[28](own++) % 100);
  wait(&status);
  printf("child %d, parent %ld\n", WEXITSTATUS(status), own);

  // This child compiles code after its parent has gone.
  fflush(stdout);
  pipe(ends);
  if (fork())
    return 5;
  close(ends[1]);
  read(ends[0], &status, 1);
  printf("orphan %d\nend\n", steps[31](1));
}
