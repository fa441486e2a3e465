/* Stores through a null pointer, some calls deep. */
int *volatile nowhere;
volatile int depth;

static inline void poke(int value)
{
    *nowhere = value; /* the fault */
}

__attribute__((noinline)) void descend(int left)
{
    if (left == 0) {
        poke(7);
    } else {
        descend(left - 1);
    }
    depth++;
}

int main(void)
{
    descend(9);
    return depth;
}
