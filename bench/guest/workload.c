/*
 * The RISC-V program that the trace benchmark runs: ROUNDS of six kinds of everyday work.
 *
 * Each round has new random data, so that its branches and addresses do not repeat an earlier
 * round's and flatter a compressor. It checks its own results, and returns 0 if they are right.
 */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef ROUNDS
#define ROUNDS 1
#endif

#define TEXT_SIZE 3000
#define WORDS 200
#define BUCKETS 64
#define WINDOW_HASHES 512
#define SIDE 20
#define MOST_NODES 1024

struct word {
    const char *text;
    size_t length;
    unsigned count;
    struct word *next;
};

struct node {
    uint32_t key;
    struct node *children[2];
};

static uint32_t seed = 1;
static char text[TEXT_SIZE + 64];
static volatile uint32_t sink;

static uint32_t random_below(uint32_t limit)
{
    seed ^= seed << 13;
    seed ^= seed >> 17;
    seed ^= seed << 5;
    return seed % limit;
}

static __attribute__((noinline)) int compare_bytes(const char *a, const char *b, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (a[i] != b[i]) {
            return a[i] - b[i];
        }
    }
    return 0;
}

/* Prose of made-up words, some far more common than others. */
static size_t write_text(void)
{
    size_t size = 0;
    while (size < TEXT_SIZE) {
        uint32_t letters = (random_below(random_below(WORDS) + 1) + 1) * 2654435761U;
        for (uint32_t left = 2 + letters % 5; left; left--, letters /= 26) {
            text[size++] = (char)('a' + letters % 26);
        }
        text[size++] = ' ';
    }
    return size;
}

static int compare_words(const struct word *a, const struct word *b)
{
    if (a->count != b->count) {
        return a->count > b->count ? -1 : 1;
    }
    return compare_bytes(a->text, b->text, a->length < b->length ? a->length : b->length);
}

static __attribute__((noinline, used)) void
sort(struct word **words, int count, int (*compare)(const struct word *, const struct word *))
{
    if (count < 2) {
        return;
    }
    const struct word *pivot = words[count / 2];
    int low = 0;
    int high = count - 1;
    while (low <= high) {
        while (compare(words[low], pivot) < 0) {
            low++;
        }
        while (compare(words[high], pivot) > 0) {
            high--;
        }
        if (low <= high) {
            struct word *moved = words[low];
            words[low++] = words[high];
            words[high--] = moved;
        }
    }
    sort(words, high + 1, compare);
    sort(words + low, count - low, compare);
}

/* A hash table and a sort. */
static bool rank_words(size_t size)
{
    static struct word pool[WORDS];
    static struct word *ranked[WORDS];
    static struct word *buckets[BUCKETS];
    int count = 0;
    for (int i = 0; i < BUCKETS; i++) {
        buckets[i] = NULL;
    }
    for (size_t at = 0, length; at < size; at += length + 1) {
        uint32_t hash = 5381;
        for (length = 0; text[at + length] != ' '; length++) {
            hash = hash * 33 + (uint8_t)text[at + length];
        }
        struct word **link = &buckets[hash % BUCKETS];
        while (*link &&
               ((*link)->length != length || compare_bytes((*link)->text, text + at, length))) {
            link = &(*link)->next;
        }
        if (!*link) {
            pool[count] = (struct word){text + at, length, 0, NULL};
            *link = ranked[count] = &pool[count];
            count++;
        }
        (*link)->count++;
    }
    sort(ranked, count, compare_words);
    return ranked[0]->count >= ranked[count - 1]->count;
}

/* LZ77: a byte below 128 is itself, and any other is a length before a 16-bit distance. */
static size_t pack(size_t size, uint8_t *packed)
{
    static uint16_t seen[WINDOW_HASHES];
    size_t packed_size = 0;
    for (size_t at = 0; at < size;) {
        uint16_t *slot = &seen[(text[at] * 961 + text[at + 1] * 31 + text[at + 2]) % WINDOW_HASHES];
        size_t from = *slot;
        size_t length = 0;
        *slot = (uint16_t)at;
        while (from < at && length < 127 && at + length < size &&
               text[from + length] == text[at + length]) {
            length++;
        }
        if (length < 4) {
            packed[packed_size++] = (uint8_t)text[at++];
            continue;
        }
        packed[packed_size++] = (uint8_t)(128 + length);
        packed[packed_size++] = (uint8_t)(at - from);
        packed[packed_size++] = (uint8_t)((at - from) >> 8);
        at += length;
    }
    return packed_size;
}

static bool pack_and_unpack(size_t size)
{
    static uint8_t packed[sizeof text];
    static char unpacked[sizeof text];
    char *to = unpacked;
    for (const uint8_t *at = packed, *end = at + pack(size, packed); at < end;) {
        if (*at < 128) {
            *to++ = (char)*at++;
            continue;
        }
        for (int left = *at - 128; left; left--, to++) {
            *to = to[-(at[1] | at[2] << 8)];
        }
        at += 3;
    }
    return compare_bytes(text, unpacked, size) == 0;
}

static struct node *insert(struct node *tree, struct node *node)
{
    if (!tree) {
        return node;
    }
    struct node **child = &tree->children[node->key > tree->key];
    *child = insert(*child, node);
    return tree;
}

static int count_nodes(const struct node *tree)
{
    return tree ? 1 + count_nodes(tree->children[0]) + count_nodes(tree->children[1]) : 0;
}

/* Recursion and pointer chasing. */
static bool grow_tree(void)
{
    static struct node nodes[MOST_NODES];
    struct node *tree = NULL;
    int count = MOST_NODES / 2 + (int)random_below(MOST_NODES / 2);
    for (int i = 0; i < count; i++) {
        nodes[i] = (struct node){random_below(100000), {NULL, NULL}};
        tree = insert(tree, &nodes[i]);
    }
    return count_nodes(tree) == count;
}

/* Nested loops with strides. */
static void multiply_matrices(void)
{
    static uint32_t a[SIDE][SIDE];
    static uint32_t b[SIDE][SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) {
        a[i / SIDE][i % SIDE] = random_below(1000);
    }
    for (int i = 0; i < SIDE * SIDE; i++) {
        uint32_t sum = 0;
        for (int k = 0; k < SIDE; k++) {
            sum += a[i / SIDE][k] * a[k][i % SIDE];
        }
        b[i / SIDE][i % SIDE] = sum;
    }
    sink = b[random_below(SIDE)][random_below(SIDE)];
}

/* A stack machine, whose switch is a jump table. */
static void interpret(void)
{
    uint8_t program[100];
    uint32_t stack[16];
    for (size_t i = 0; i < sizeof program; i++) {
        program[i] = (uint8_t)random_below(7);
        stack[i % 16] = seed;
    }
    for (uint32_t step = 0, top = 0; step < 50 * sizeof program; step++) {
        uint32_t *x = &stack[top % 16];
        uint32_t y = stack[(top - 1) % 16];
        switch (program[step % sizeof program]) {
        case 0:
            stack[++top % 16] = step;
            break;
        case 1:
            top--;
            break;
        case 2:
            *x += y;
            break;
        case 3:
            *x *= y | 1;
            break;
        case 4:
            *x ^= y >> 3;
            break;
        case 5:
            step += *x & 1;
            break;
        default:
            sink = *x;
        }
    }
}

/* Calls into the compiler's library, since the processor has no floating point. */
static bool find_roots(void)
{
    bool ok = true;
    for (int i = 0; i < 25; i++) {
        double square = 1 + random_below(1000);
        double root = square;
        for (int step = 0; step < 10; step++) {
            root = (root + square / root) / 2;
        }
        ok &= root * root < square + 0.01;
    }
    return ok;
}

int main(void)
{
    bool ok = true;
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = write_text();
        ok &= rank_words(size);
        ok &= pack_and_unpack(size);
        ok &= grow_tree();
        ok &= find_roots();
        multiply_matrices();
        interpret();
    }
    return !ok;
}
