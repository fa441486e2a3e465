// Dies in "poke", under folly's signal handler or in a failed check of PyTorch's.
#include <execinfo.h>

#ifdef FOLLY
#include <folly/debugging/symbolizer/SignalHandler.h>
#include <folly/debugging/symbolizer/SymbolizePrinter.h>

static bool uses_printer;

// conda-forge's build has neither libunwind nor DWARF. This stands in for the first; without the
// second, folly's handler does not call the printer that has its usual layout.
namespace folly::symbolizer
{
ssize_t getStackTraceSafe(uintptr_t *addresses, size_t most)
{
    int count = backtrace(reinterpret_cast<void **>(addresses), static_cast<int>(most));
    FDSymbolizePrinter printer(2);
    for (int i = 0; i < count && uses_printer; i++) {
        SymbolizedFrame frame;
        frame.addr = addresses[i];
        printer.println(frame);
    }
    return uses_printer ? 0 : count;
}
} // namespace folly::symbolizer
#else
namespace c10::detail
{
[[noreturn]] void torchCheckFail(const char *, const char *file, unsigned line, const char *text);
}
#endif

#define KEEP __attribute__((noinline, noipa))

static volatile int sink;

KEEP void poke(int *place)
{
#ifndef FOLLY
    c10::detail::torchCheckFail("poke", "poke.cc", 1, "no good"); // @check
#endif
    *place = 7; // @poke
}

KEEP void relay(int *place)
{
    poke(place); // @relay
    sink = 1;
}

int main([[maybe_unused]] int count, char **)
{
#ifdef FOLLY
    uses_printer = count > 1;
    folly::symbolizer::installFatalSignalHandler();
#endif
    relay(reinterpret_cast<int *>(8)); // @main
    return sink;
}
