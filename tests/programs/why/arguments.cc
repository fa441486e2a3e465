// As arguments.c, for what C++ adds.
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#define KEEP __attribute__((noinline))

volatile int sink;
volatile int seven = 7;

namespace shop
{

enum class Size : unsigned char {
    small,
    large = 200
};

struct Item {
    int id;
    virtual ~Item() = default;
};

struct Shelf : Item {
    struct Slot {
        short row;
    };
    double weight;

    KEEP void take(Size size, const Slot &slot) const
    {
        if (seven) {
            abort();
        }
        sink = static_cast<int>(size) + slot.row;
    }
};

template <typename... Rest> KEEP void pack(const Shelf &shelf, Rest... rest)
{
    [&](int extra) KEEP { shelf.take(Size::large, Shelf::Slot{static_cast<short>(extra)}); }(seven);
    sink = (rest + ...) + shelf.id;
}

KEEP void library(const std::string &brief, std::string lengthy, std::string_view view,
                  const std::vector<int> &numbers, const std::unique_ptr<Shelf> &owned)
{
    pack(*owned, +seven, seven * 2L);
    sink = brief.size() + lengthy.size() + view.size() + view[0] + numbers.size() + owned->id;
}

} // namespace shop

int main()
{
    auto shelf = std::make_unique<shop::Shelf>();
    shelf->id = 12;
    shelf->weight = 2.5;
    std::string text = "more than fits in the object itself";
    shop::library("brief", text, std::string_view(text).substr(5, seven - 3), {1, 2, 3}, shelf);
    return sink;
}
