// Prints its stack at a fault in "load" or "save": as glibc does, or as MySQL, Ceph or Redis do.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cxxabi.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <thread>
#include <unistd.h>

#define KEEP __attribute__((noinline, noipa))

static const char *layout;
static volatile int sink;

static void print_frame(int number, void *pc, const char *plain)
{
    Dl_info info;
    dladdr(pc, &info);
    char *name = info.dli_sname ? abi::__cxa_demangle(info.dli_sname, 0, 0, 0) : nullptr;
    long offset = (char *)pc - (char *)info.dli_saddr;
    if (strcmp(layout, "mysql") == 0 && name) {
        printf("%s(%s+%#lx) [%p]\n", info.dli_fname, name, offset, pc);
    } else if (strcmp(layout, "ceph") != 0) {
        puts(plain);
    } else if (name) {
        printf(" %d: (%s+%#lx) [%p]\n", number, name, offset, pc);
    } else {
        printf(" %d: %s%s\n", number, info.dli_sname ?: plain, info.dli_sname ? "()" : "");
    }
}

extern "C" void on_fault(int)
{
    void *pcs[32];
    int count = backtrace(pcs, 32);
    char **plain = backtrace_symbols(pcs, count);
    if (strcmp(layout, "redis") == 0) {
        printf("7:M 02 Jan 2027 06:00:01.123 # Redis 7.0.15 crashed by signal: 11, si_code: 1\n\n"
               "------ STACK TRACE ------\nEIP:\n%s\n\nBacktrace:\n",
               plain[2]);
    }
    for (int i = 0; i < count; i++) {
        print_frame(i + 1, pcs[i], plain[i]);
    }
    fflush(stdout);
    _exit(0);
}

namespace store
{
KEEP void put(int *place, void (*)(int))
{
    sink = 1;
    *place = 7; // the fault
}

KEEP void load()
{
    put(nullptr, nullptr);
    sink = 2;
}

KEEP void save()
{
    put(nullptr, nullptr);
    sink = 3;
}
} // namespace store

int main(int argc, char **argv)
{
    layout = argv[1];
    signal(SIGSEGV, on_fault);
    void (*work)() = strcmp(argv[2], "load") == 0 ? store::load : store::save;
    if (argc > 3) {
        std::thread(work).join();
    }
    work();
    return sink;
}
