// Dies in "poke", under the crash handler of the library that its argument names.
#include <absl/debugging/failure_signal_handler.h>
#include <backward.hpp>
#include <boost/stacktrace.hpp>
#include <glog/logging.h>
#include <iostream>
#include <string>

#define KEEP __attribute__((noinline, noipa))

static std::string way;
static volatile int sink;

KEEP void poke(int *place)
{
    if (way == "boost") {
        std::cerr << boost::stacktrace::stacktrace(); // @boost
    }
    CHECK(way != "check") << "no good"; // @check
    *place = 7;                         // @poke
}

KEEP void relay(int *place)
{
    poke(place); // @relay
    sink = 1;
}

int main(int, char **argv)
{
    way = argv[1];
    if (way == "glog" || way == "check") {
        google::InstallFailureSignalHandler();
    } else if (way == "backward") {
        new backward::SignalHandling;
    } else if (way == "abseil") {
        absl::InstallFailureSignalHandler({});
    }
    relay(reinterpret_cast<int *>(8)); // @main
    return sink;
}
