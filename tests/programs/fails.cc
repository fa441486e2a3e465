// Ends in the way that its argument names. Each way has two places, "first" and "second".
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <vector>

#include <glog/logging.h>

#define KEEP __attribute__((noinline, noipa))

static volatile int sink;
static const char *way;

static bool is(const char *name)
{
    return strcmp(way, name) == 0;
}

struct Event {
    void (*run)();
};

KEEP void raise(const Event &event)
{
    event.run();
    sink = 1;
}

KEEP static void last_words()
{
    abort();
}

#define FAIL(number)                                                                               \
    CHECK(!is("check"));                                                                           \
    LOG_IF(FATAL, is("fatal")) << number;                                                          \
    sink = is("at") ? std::vector<int>(1).at(number) : 0;                                          \
    if (is("throw")) {                                                                             \
        throw number;                                                                              \
    }                                                                                              \
    *(volatile int *)(8 * number) = 1

KEEP void first()
{
    FAIL(1);
}

KEEP void second()
{
    FAIL(2);
}

// The padding moves the end of the stack through the cycle, and into the leaf.
KEEP int leaf(int depth)
{
    volatile char padding[way[0] == 'l' ? 4000 : 1];
    return padding[0] = depth;
}

KEEP int climb(int depth);

KEEP int descend(int depth)
{
    volatile char padding[1000];
    padding[0] = leaf(depth);
    if (is("deep") && depth == 300) {
        *(volatile int *)8 = 1;
    }
    return climb(depth + 1) + padding[0];
}

KEEP int climb(int depth)
{
    volatile char padding[1000];
    padding[0] = depth;
    if (is("deep") && depth == 300) {
        *(volatile int *)8 = 1;
    }
    return descend(depth + 1) + padding[0];
}

int main(int, char **argv)
{
    way = argv[1];
    bool is_first = strcmp(argv[2], "first") == 0;
    std::set_terminate(last_words);
    if (is("handler")) {
        google::InstallFailureSignalHandler();
    }
    if (is("overflow") || is("leaf") || is("deep")) {
        volatile char shift[1 + atoi(argv[2])];
        return (is_first ? descend(0) : climb(0)) + shift[0];
    }
    raise(Event{is_first ? first : second});
}
