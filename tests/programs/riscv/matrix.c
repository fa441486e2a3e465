/* Good and bad locality, and a loop that only history predicts. */
volatile int matrix[128][128] __attribute__((aligned(64)));
volatile int rounds = 3;

__attribute__((noinline)) static void fill(void)
{
    for (int row = 0; row < 128; row++)
        for (int column = 0; column < 128; column++)
            matrix[row][column] = 1; // by rows
}

__attribute__((noinline)) static int sum(void)
{
    int total = 0;
    for (int column = 0; column < 128; column++)
        for (int row = 0; row < 128; row++)
            total += matrix[row][column]; // by columns
    return total;
}

int main(void)
{
    fill();
    int total = sum();
    for (int i = 0; i < 1000; i++) {
        int round = 0;
        do {
            total--;
        } while (++round < rounds); // three
    }
    return total != 128 * 128 - 3000;
}
