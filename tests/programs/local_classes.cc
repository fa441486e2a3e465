// Code that compilers describe inside types: lambdas and local classes, at any scope.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

volatile int sink;
auto at_namespace_scope = [](int x) __attribute__((noinline)) { return x * sink; };

struct Holder {
    int (*callback)(int) = [](int x) { return x + sink; };
};

template <typename T> inline int with_local_class(T value)
{
    struct Local {
        __attribute__((noinline)) int twice(T x) { return 2 * x + sink; }
    };
    return Local().twice(value);
}

int main(int argc, char **argv)
{
    std::vector<std::string> words(argv, argv + argc);
    std::sort(words.begin(), words.end(), [](auto &a, auto &b) { return a.size() < b.size(); });
    std::map<std::string, int> counts;
    for (auto &word : words)
        counts[word]++;
    Holder holder;
    int (*volatile call)(int) = holder.callback;
    return at_namespace_scope(argc) + call(argc) + with_local_class(argc) + counts.size();
}
