/* Variables of many shapes, for DATA and FRAME requests. */
struct point {
    int x, y;
};
typedef const struct point corner;

long counter = 1;
static char buffer[100];
const corner origin = {1, 2};
short grid[3][5];

__attribute__((noinline)) void keep(const void *pointer)
{
    __asm__ volatile("" : : "r"(pointer) : "memory");
}

static inline __attribute__((always_inline)) int helper(int seed)
{
    int scratch[4] = {seed};
    keep(scratch);
    return scratch[1];
}

__attribute__((noinline)) int locals(int first, const char *second)
{
    static int calls;
    corner corners[2][3] = {{{first, 2}}};
    void (*callback)(const void *) = keep;
    keep(&calls);
    keep(&callback);
    for (int i = 0; i < first; i++) {
        double inner = i;
        keep(&inner);
    }
    keep(corners);
    keep(second);
    return helper(first);
}

__attribute__((noinline)) void stretchy(int count)
{
    int items[count];
    keep(items);
}

int main(int argc, char **argv)
{
    keep(buffer), keep(&origin), keep(grid), keep(&counter);
    stretchy(argc);
    return locals(argc, argv[0]);
}
