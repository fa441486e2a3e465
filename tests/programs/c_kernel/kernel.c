/*
 * A kernel in C, for the example kernel's programs and with its assembly. It runs each program
 * until that waits or exits. A pipe is always empty and full, and a process that waits stays in the
 * table.
 *
 * A file with no entry point is a library: later programs get its first function as an argument.
 */
#include <stddef.h>
#include <stdint.h>

#define PAGE 4096UL
#define SV39 (8UL << 60)
#define FIRST_IMAGE 0x84000000UL
#define IMAGE_SIZE 0x800000UL
#define STACK_TOP 0x80000000UL
#define PROGRAM_BIAS 0x50000000UL
#define LIBRARY_BIAS 0x60000000UL
#define ET_DYN 3
#define RAM 0x80000000UL

enum {
    EXIT,
    PRINT,
    PIPE,
    READ,
    WRITE,
    WAIT
};
enum {
    SP = 2,
    A0 = 10,
    A7 = 17
};
enum {
    VALID = 1,
    READABLE = 2,
    WRITABLE = 4,
    EXECUTABLE = 8,
    USER = 16,
    USED = 192
};

struct frame {
    uint64_t x[32];
    uint64_t pc;
};

struct process {
    uint64_t *tables;
    struct frame *frame;
};

struct process processes[4];
static uint64_t next_page = 0x81000000;

void switch_to_user(uint64_t *registers);

static void *new_page(void)
{
    next_page += PAGE;
    return (void *)next_page;
}

static uint64_t entry_of(const char *image)
{
    return ((const uint64_t *)image)[3];
}

static uint64_t entry_for(uint64_t physical, uint64_t flags)
{
    return physical / PAGE << 10 | flags | VALID;
}

static char *add_page(uint64_t *table, uint64_t address, uint64_t flags)
{
    for (int shift = 30; shift > 12; shift -= 9) {
        uint64_t *entry = &table[address >> shift & 511];
        if (!*entry) {
            *entry = entry_for((uint64_t)new_page(), 0);
        }
        table = (uint64_t *)((*entry >> 10) * PAGE);
    }
    char *page = new_page();
    table[address >> 12 & 511] = entry_for((uint64_t)page, flags | READABLE | USER | USED);
    return page;
}

static void set_satp(uint64_t satp)
{
    __asm__ volatile("csrw satp, %0; sfence.vma" : : "r"(satp) : "memory");
}

/* Like some real kernels, it switches to the new tables first and fills the pages then. */
static void load(struct process *process, const char *image, uint64_t bias)
{
    const uint64_t *file = (const uint64_t *)image;
    for (int i = 0; i < image[56]; i++) {
        const uint64_t *header = (const uint64_t *)(image + file[4]) + 7 * i;
        uint64_t flags = header[0] >> 32;
        for (uint64_t at = 0; (uint32_t)header[0] == 1 && at < header[5]; at += PAGE) {
            char *page = add_page(process->tables, header[2] + at + bias,
                                  (flags & 1 ? EXECUTABLE : 0) | (flags & 2 ? WRITABLE : 0));
            set_satp(SV39 | (uint64_t)process->tables / PAGE);
            for (uint64_t k = 0; k < PAGE && at + k < header[4]; k++) {
                page[k] = image[header[1] + at + k];
            }
        }
    }
}

static void create(struct process *process, const char *image, const char *library)
{
    uint64_t bias = image[16] == ET_DYN ? PROGRAM_BIAS : 0;
    process->tables = new_page();
    process->tables[RAM >> 30] = entry_for(RAM, READABLE | WRITABLE | EXECUTABLE | USED);
    process->frame = new_page();
    process->frame->pc = entry_of(image) + bias;
    process->frame->x[SP] = STACK_TOP;
    for (uint64_t i = 1; i <= 4; i++) {
        add_page(process->tables, STACK_TOP - i * PAGE, WRITABLE);
    }
    if (library) {
        load(process, library, LIBRARY_BIAS);
        process->frame->x[A0] = LIBRARY_BIAS + PAGE;
    }
    load(process, image, bias);
}

static void run(struct process *process)
{
    struct frame *frame = process->frame;
    do {
        switch_to_user(frame->x);
        frame->x[A0] = 0;
        frame->pc += 4;
    } while (frame->x[A7] != WAIT && frame->x[A7] != EXIT);
    if (frame->x[A7] == EXIT) {
        *process = (struct process){0};
    }
}

void report_idle(void)
{
    for (const char *at = "kernel: idle after 0 switches\n"; *at; at++) {
        *(volatile char *)0x10000000 = *at;
    }
}

void start(void)
{
    const char *library = NULL;
    for (size_t i = 0; *(const char *)(FIRST_IMAGE + i * IMAGE_SIZE) == 0x7f; i++) {
        const char *image = (const char *)(FIRST_IMAGE + i * IMAGE_SIZE);
        if (entry_of(image) == 0) {
            library = image;
            continue;
        }
        create(&processes[i], image, library);
        run(&processes[i]);
    }
    set_satp(0);
    report_idle();
    for (;;) {
        __asm__ volatile("wfi");
    }
}
