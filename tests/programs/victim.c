/* A library that stores through the pointer it is given. Tests find lines by their @marks. */
int victim_count;

#ifdef OTHER_BUILD
__attribute__((used)) static void padding(void) { __asm__ volatile(".fill " OTHER_BUILD); }
#endif

static inline __attribute__((always_inline)) void poke(volatile int *place)
{
    *place = 7; /* @poke */
}

__attribute__((noipa)) static void store(int *place)
{
    poke(place); /* @store */
}

static inline __attribute__((always_inline)) void relay(int *place)
{
    store(place); /* @relay */
}

__attribute__((noipa)) void victim_enter(int *place)
{
    relay(place); /* @victim_enter */
    victim_count++;
}
