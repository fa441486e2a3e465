/* Dies at the end of a chain of calls whose arguments are of every kind, and all known. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define KEEP __attribute__((noinline))

enum colour {
    RED,
    GREEN = 5,
    BLACK = -1
};

typedef struct {
    int x, y;
} point;

struct record {
    unsigned small : 3;
    int negative : 5;
    enum colour colour;
    char name[8];
    short grid[2][3];
    union {
        long whole;
        unsigned char bytes[8];
    };
};

volatile int sink;
volatile int seven = 7;
int *volatile nowhere;

KEEP void fault(double ratio, float share, int *slot)
{
    *slot = (int)(ratio * share);
}

static inline __attribute__((always_inline)) void inlined(int first, int second)
{
    fault(first + 0.5, second / 4.0f, nowhere);
    sink = first - second;
}

KEEP void scalars(int8_t tiny, uint64_t huge, bool flag, char letter, enum colour colour,
                  const char *text, long double precise)
{
    int counted = tiny * 2;
    static int kept = 11;
    kept += seven;
    inlined(seven, seven + 2);
    int later = seven;
    sink = counted + (int)huge + flag + letter + colour + *text + (int)precise + kept + later;
}

KEEP void aggregates(point place, struct record record, int (*callback)(const char *))
{
    scalars(-seven, UINT64_MAX - seven, seven, 'a' + seven, GREEN + 7 - seven, "tab\there",
            seven / 2.0L);
    sink = place.x + place.y + record.grid[1][seven - 5] + callback("1");
}

/* Nothing needs its argument after the call, so only the caller knows it. */
KEEP void forgets(int passed)
{
    struct record record = {5, -3, BLACK, "seven", {{1, 2, 3}, {4, 5, 6}}, {258}};
    aggregates((point){passed, -passed}, record, atoi);
    sink++;
}

KEEP void jumps(int hop)
{
    sink++;
    forgets(hop + 1);
}

/* Which of these two has run cannot be told afterwards. */
KEEP void left(int hop)
{
    sink += 2;
    jumps(hop);
}

KEEP void right(int hop)
{
    sink += 3;
    jumps(hop);
}

KEEP void either(int hop)
{
    if (seven > 3) {
        left(hop);
    } else {
        right(hop);
    }
}

/* Each may come back to itself by tail calls, so what its caller passed proves nothing. */
KEEP void pong(int count);

KEEP void ping(int count)
{
    if (count > 0) {
        pong(count - 1);
    } else {
        forgets(count + seven);
        sink++;
    }
}

KEEP void pong(int count)
{
    sink++;
    ping(count);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "either") == 0) {
        either(40);
    } else if (argc > 1 && strcmp(argv[1], "ping") == 0) {
        ping(3);
    } else {
        jumps(40);
    }
    return sink;
}
