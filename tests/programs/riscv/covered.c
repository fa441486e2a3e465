/* Its lines run as often on any machine, so that the host's gcov can count them. */
volatile int sink;

static int classify(int number)
{
    if (number % 3 == 0) {
        return 0;
    }
    if (number > 100) {
        return -1;
    }
    return 1;
}

void never(void)
{
    sink = 99;
}

static int depth(int left)
{
    if (left == 0) {
        return 0;
    }
    return 1 + depth(left - 1);
}

int main(void)
{
    for (int i = 0; i < 10; i++) {
        sink += classify(i);
    }
    if (depth(4) != 4) {
        never();
    }
    return 0;
}
