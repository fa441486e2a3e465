/* For `make demo`: it dies of a null pointer, and logs raw addresses as many a service does. */
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

struct customer {
    int discount;
};

struct order {
    int price;
    struct customer *customer; /* NULL for a guest */
};

static void log_crash(int number)
{
    void *stack[32];
    backtrace_symbols_fd(stack, backtrace(stack, 32), STDERR_FILENO);
    _exit(128 + number);
}

static inline int discount_of(const struct order *order)
{
    return order->customer->discount;
}

__attribute__((noinline)) int total(const struct order *orders, int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum += orders[i].price - discount_of(&orders[i]);
    return sum;
}

int main(int argc, char **argv)
{
    struct order orders[] = {{30, &(struct customer){5}}, {12, NULL}};
    signal(SIGSEGV, log_crash);
    fputs("orders: adding up the day\n", stderr);
    printf("%s: %d\n", argv[0], total(orders, argc + 1));
    return 0;
}
