// Dies, or hangs, in the way that its argument names.
#include <atomic>
#include <cassert>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <ios>
#include <linux/futex.h>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

volatile int sink;
int *volatile low = (int *)0x18;
int *volatile wild = (int *)0x123456789000;
int *volatile uncanonical = (int *)0xdeadbeefdeadbeef;
const int constant = 5;

KEEP void store(int *slot, int value)
{
    *slot = value;
}

KEEP int recurse(int depth)
{
    return depth < 0 ? 0 : (sink = recurse(depth + 1));
}

struct Own : std::exception {
    const char *what() const noexcept override
    {
        return "my own text";
    }
};

struct Retold : std::runtime_error {
    Retold() : std::runtime_error("not what it says")
    {
    }

    const char *what() const noexcept override
    {
        return getenv("PATH");
    }
};

struct Mixed {
    virtual ~Mixed() = default;
    long padding = 1;
};

struct Derived : Mixed, virtual std::out_of_range {
    Derived() : std::out_of_range("far out")
    {
    }
};

KEEP void thrower(const char *text)
{
    throw std::runtime_error(text);
}

KEEP void promises() noexcept
{
    thrower("broken promise");
}

static void catch_one()
{
    try {
        thrower("long forgotten");
    } catch (...) {
    }
}

static void on_signal(int number, void (*handler)(int, siginfo_t *, void *), int flags, bool masks)
{
    struct sigaction action = {};
    action.sa_sigaction = handler;
    action.sa_flags = flags;
    if (masks) {
        sigfillset(&action.sa_mask);
    }
    sigaction(number, &action, nullptr);
}

static void aborts(int, siginfo_t *, void *)
{
    abort();
}

static void raises_again(int number, siginfo_t *, void *)
{
    raise(number);
}

// It leaves the kernel's record of the thread's last fault behind.
static void survive_fault()
{
    static sigjmp_buf back;
    signal(SIGSEGV, [](int) { siglongjmp(back, 1); });
    if (!sigsetjmp(back, 1)) {
        store(low, 1);
    }
}

// Threads

pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER;
struct {
    long balance;
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
} bank;
pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
pthread_barrier_t barrier;
pthread_t threads[8];
std::atomic<long> tids[8];
int thread_count;

static void start(void (*work)())
{
    static void (*works[8])();
    works[thread_count] = work;
    pthread_create(
        &threads[thread_count], nullptr,
        [](void *place) -> void * {
            tids[(long)place] = syscall(SYS_gettid);
            works[(long)place]();
            sink++;
            return nullptr;
        },
        (void *)(long)thread_count);
    thread_count++;
}

// Whether a thread sleeps on a futex, and not on that of the barrier.
static bool is_blocked(long tid)
{
    char path[64];
    long number = 0;
    void *word = nullptr;
    snprintf(path, sizeof path, "/proc/self/task/%ld/syscall", tid);
    if (FILE *file = fopen(path, "r")) {
        sink = fscanf(file, "%ld %p", &number, &word);
        fclose(file);
    }
    return number == SYS_futex && (size_t)((char *)word - (char *)&barrier) >= sizeof barrier;
}

// Prints the threads' ids once each is blocked. Then it aborts, or waits to be looked at.
static void end_when_blocked(bool hangs)
{
    std::string line;
    for (int i = 0; i < thread_count; i++) {
        for (int times = 0; times < 3; usleep(1000)) {
            times = is_blocked(tids[i]) ? times + 1 : 0;
        }
        line += std::to_string(tids[i]) + " ";
    }
    puts(line.c_str());
    fflush(stdout);
    while (hangs) {
        pause();
    }
    abort();
}

KEEP void both(pthread_mutex_t *first, pthread_mutex_t *second, bool gives_up)
{
    timespec end = {time(nullptr) + 3600, 0};
    pthread_mutex_lock(first);
    pthread_barrier_wait(&barrier);
    sink = gives_up ? pthread_mutex_timedlock(second, &end) : pthread_mutex_lock(second);
}

KEEP void idles(const char *name, int number)
{
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&own);
    pthread_cond_wait(&never, &own);
    sink = number + *name;
}

static void block_threads(const std::string &how)
{
    pthread_barrier_init(&barrier, nullptr, 2);
    if (how == "robust" || how == "inheriting") {
        pthread_mutexattr_t kind;
        pthread_mutexattr_init(&kind);
        pthread_mutexattr_setrobust(&kind, how == "robust");
        pthread_mutexattr_setprotocol(&kind, how == "robust" ? 0 : PTHREAD_PRIO_INHERIT);
        pthread_mutex_init(&accounts, &kind);
        pthread_mutex_lock(&accounts);
        start([] { pthread_mutex_lock(&accounts); });
    } else if (how == "deadlock" || how == "timed") {
        static bool gives_up = how == "timed";
        start([] { both(&accounts, &bank.lock, false); });
        start([] { both(&bank.lock, &accounts, gives_up); });
    } else if (how == "rwlock") {
        start([] {
            pthread_rwlock_wrlock(&table);
            pthread_barrier_wait(&barrier);
            pthread_mutex_lock(&accounts);
        });
        start([] {
            pthread_mutex_lock(&accounts);
            pthread_barrier_wait(&barrier);
            pthread_rwlock_rdlock(&table);
        });
    } else if (how == "join") {
        pthread_mutex_lock(&accounts);
        start([] { pthread_mutex_lock(&accounts); });
        start([] { pthread_join(threads[0], nullptr); });
    } else if (how == "shared") {
        static int words[16] = {getpid()};
        start([] { syscall(SYS_futex, words, FUTEX_WAIT, words[0], nullptr); });
    } else if (how == "orphan") {
        start([] { pthread_mutex_lock(&accounts); });
        pthread_join(threads[--thread_count], nullptr);
        start([] { pthread_mutex_lock(&accounts); });
    } else {
        static std::atomic<int> count;
        for (int i = 0; i < 4; i++) {
            start([] { idles(strdup("worker"), count++); });
        }
    }
}

static void throw_up(const std::string &how)
{
    catch_one();
    if (how == "throw") {
        thrower("bad key: colour");
    } else if (how == "throw-own") {
        throw Own();
    } else if (how == "throw-derived") {
        throw Derived();
    } else if (how == "throw-retold") {
        throw Retold();
    } else if (how == "throw-stream") {
        std::ios stream(nullptr);
        stream.exceptions(std::ios::badbit);
    } else if (how == "throw-int") {
        throw 42;
    } else if (how == "throw-text") {
        throw "plain text";
    } else if (how == "throw-noexcept") {
        promises();
    } else if (how == "throw-again") {
        std::rethrow_exception(std::make_exception_ptr(std::logic_error("kept for later")));
    } else if (how == "throw-nested") {
        try {
            thrower("the first");
        } catch (...) {
            thrower("the second");
        }
    } else if (how == "throw-fault") {
        std::set_terminate([] { store(low, 1); });
        thrower("not the end");
    } else if (how == "throw-thread") {
        start([] { thrower("in a thread"); });
        pthread_join(threads[0], nullptr);
    }
    std::terminate();
}

static void fault_in_handler(const std::string &how)
{
    int flags = how == "handled-info" ? SA_SIGINFO | SA_NODEFER : 0;
    if (how == "handled-again" || how == "handled-at-once") {
        on_signal(SIGSEGV, raises_again, SA_RESETHAND | (how == "handled-again" ? 0 : SA_NODEFER),
                  false);
    } else if (how == "handled-other" || how == "handled-unknown") {
        survive_fault();
        on_signal(SIGTERM, aborts, 0, how == "handled-unknown");
        raise(SIGTERM);
    } else {
        on_signal(SIGSEGV, aborts, flags, how == "handled-masked");
    }
    store(how == "handled-uncanonical" ? uncanonical : low, 1);
}

int main(int argc, char **argv)
{
    std::string how = argv[1];
    assert(how != "assert");
    if (how == "free") {
        void *volatile block = malloc(40);
        free(block);
        free(block);
    } else if (how == "abort") {
        catch_one();
        abort();
    } else if (how.rfind("throw", 0) == 0) {
        throw_up(how);
    } else if (how.rfind("handled", 0) == 0) {
        fault_in_handler(how);
    } else if (how == "null" || how == "wild" || how == "uncanonical") {
        store(how == "null" ? low : how == "wild" ? wild : uncanonical, 1);
    } else if (how == "constant") {
        store(const_cast<int *>(&constant), 1);
    } else if (how == "protected") {
        store((int *)mmap((void *)0x10000000, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
              1);
    } else if (how == "call-null" || how == "call-data") {
        void (*volatile target)() = (void (*)())(how == "call-null" ? nullptr : (void *)&bank);
        target();
    } else if (how == "divide") {
        sink = argc / sink;
    } else if (how == "raise") {
        raise(SIGSEGV);
    } else if (how == "timer") {
        sigevent event = {};
        event.sigev_signo = SIGABRT;
        itimerspec soon = {{}, {0, 1}};
        timer_t timer;
        timer_create(CLOCK_MONOTONIC, &event, &timer);
        timer_settime(timer, 0, &soon, nullptr);
        pause();
    } else if (how == "overflow") {
        sink = recurse(0);
    } else {
        block_threads(how);
        end_when_blocked(argc > 2);
    }
    return sink;
}
