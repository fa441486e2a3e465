// Dies of an exception that nothing catches.
#include <stdexcept>

namespace shop {
template <typename T> struct Shelf {
    __attribute__((noinline)) T take(int index)
    {
        if (index > 0)
            throw std::out_of_range("empty");
        return T();
    }
};

__attribute__((always_inline)) inline int sell(int index) { return Shelf<int>().take(index) + 1; }
} // namespace shop

int main(int argc, char **) { return shop::sell(argc) * 3; }
