/* C leaves the sequence of rand to each library. So that runs can be compared, all get this one. */

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
int __wrap_rand(void);
void __wrap_srand(unsigned seed);

static unsigned state = 1;

/* Marsaglia's xorshift, which needs no multiplier. Every RAND_MAX is at least 32767. */
int __wrap_rand(void)
{
    state ^= state << 13;
    state ^= state >> 17;
    state ^= state << 5;
    return (int)(state >> 8 & 32767);
}

void __wrap_srand(unsigned seed)
{
    state = seed << 1 | 1;
}
/* NOLINTEND(bugprone-reserved-identifier) */
