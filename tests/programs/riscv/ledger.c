/* A balance that a loop overwrites, one item past its array. It fails with status 1. */
struct account {
    int history[4];
    int balance;
    const char *owner;
};

struct account account = {.balance = 100, .owner = "Ada"};

__attribute__((noinline)) void record(int *history, int count, int amount)
{
    for (int i = 0; i <= count; i++) {
        history[i] = amount + i; /* the store */
    }
}

__attribute__((noinline)) int audit(const struct account *checked)
{
    return checked->balance != 150; /* the check */
}

int main(void)
{
    account.balance += 50; /* the deposit */
    for (volatile int turn = 0; turn < TURNS; turn++) {
    }
    record(account.history, 4, 7);
    for (volatile int turn = 0; turn < TURNS; turn++) {
    }
    return audit(&account);
}
