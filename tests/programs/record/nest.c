/* Recursion over an array. With FAILS it ends in an illegal instruction, three calls deep. */
int numbers[40];

__attribute__((noinline)) int sum(int count)
{
    return count ? numbers[count - 1] + sum(count - 1) : 0;
}

__attribute__((noinline)) int inner(void)
{
#ifdef FAILS
    __asm__ volatile("unimp"); /* the failing line */
#endif
    return 0;
}

__attribute__((noinline)) int outer(void)
{
    int status = inner();
    numbers[0] = status;
    return status;
}

int main(void)
{
    for (int i = 0; i < 40; i++) {
        numbers[i] = i + sum(i);
    }
    return outer();
}
