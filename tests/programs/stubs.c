/* Calls through each kind of PLT stub. It needs no C library, so it links for any machine. */
extern int first(int), second(int), third(int), also_pointed_at(int);

static int chosen(int x)
{
    return x + 1;
}

static void *choose(void)
{
    return chosen;
}

__attribute__((visibility("hidden"), ifunc("choose"))) int indirect(int);

void *pointer(void)
{
    return also_pointed_at;
}

int calls(int x)
{
    return first(x) + second(x) + third(x) + also_pointed_at(x) + indirect(x);
}
