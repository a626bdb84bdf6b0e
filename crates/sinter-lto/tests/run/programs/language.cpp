#include <coroutine>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <pthread.h>
#include <stdexcept>
#include <typeinfo>

#define APART __attribute__((noinline))
static volatile int seven = 7;
static int allocations;

// The C++ library must use these too.
void *operator new(std::size_t size) { return ++allocations, std::malloc(size); }
void operator delete(void *memory) noexcept { std::free(memory); }

struct Noisy {
  const char *name;
  Noisy(const char *name) : name(name) { std::printf("make %s\n", name); }
  ~Noisy() { std::printf("%s\n", name); }
};
Noisy first("end"), second("second");
thread_local Noisy of_thread("of thread");

struct Base { virtual ~Base() {} virtual int kind() { return 1; } };
struct Other { virtual int other() { return 5; } };
struct Derived : Base, Other { int kind() override { return 2; } int other() override { return seven; } };
APART Base *make() { return new Derived; }

APART void fail(int how) {
  Noisy unwound("unwound");
  if (how == 0)
    throw how + seven;
  if (how == 1)
    throw std::runtime_error("a message that is long enough");
  if (how == 2)
    (void)dynamic_cast<Derived &>(*new Base);
  throw Derived();
}

static void *leave(void *) {
  Noisy cleaned("cleaned");
  std::printf("%s!\n", of_thread.name);
  pthread_exit(nullptr);
}

struct Steps {
  struct promise_type {
    int value;
    Steps get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(int next) { return value = next, std::suspend_always(); }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<promise_type> handle;
};

APART Steps squares() {
  for (int i = 0; i < seven; i++)
    co_yield i * i;
}

int main() {
  static Noisy local("local");
  for (int how = 0; how < 4; how++) {
    try {
      fail(how);
    } catch (int number) {
      std::printf("int %d\n", number);
    } catch (std::exception &error) {
      std::printf("%s, %d\n", error.what(), allocations > 0);
    } catch (Other &other) {
      std::printf("other %d\n", other.other());
    }
  }
  Base *object = make();
  int (Base::*volatile method)() = &Base::kind;
  std::printf("%s %d %d\n", typeid(*object).name(), (object->*method)(), dynamic_cast<Other *>(object)->other());
  pthread_t thread;
  pthread_create(&thread, nullptr, leave, nullptr);
  pthread_join(thread, nullptr);
  int sum = 0;
  for (Steps steps = squares(); steps.handle.resume(), !steps.handle.done();)
    sum += steps.handle.promise().value;
  std::printf("%d\n", sum);
  std::exit(4);
}
