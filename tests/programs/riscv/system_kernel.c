/*
 * A kernel in the manner of xv6: paging, a trampoline, a kernel stack for each process, and a
 * scheduler. One process runs ls. The other runs wc, and then execs cat. No s register is used.
 */
#include "rt.h"

#define PAGE 4096
#define USER_CODE 0x10000UL
#define TRAMPOLINE 0x13000UL
#define ENTRY(address, flags) ((unsigned long)(address) >> 12 << 10 | (flags))
#define KERNEL_PAGE 0xcf
#define USER_PAGE 0xdf

struct registers {
    unsigned long ra, sp, pc, unused;
};

struct process {
    unsigned long tables[3][PAGE / 8], user_stack[PAGE / 8], stack[PAGE / 8];
    struct registers switched;
    int image, has_ended;
} __attribute__((aligned(PAGE)));

extern char from_user[], to_user[], images[][PAGE];
void switch_stacks(struct registers *from, struct registers *to);

static struct process processes[2], *current;
static struct registers scheduler;

__attribute__((noipa, noreturn)) static void leave_kernel(struct registers *user)
{
    ((void (*)(struct registers *))(TRAMPOLINE + to_user - from_user))(user);
    __builtin_unreachable();
}

static void load(struct registers *user)
{
    current->tables[2][USER_CODE / PAGE] = ENTRY(images[current->image], USER_PAGE);
    __asm__ volatile("sfence.vma" : : : "memory");
    user->pc = USER_CODE;
    user->sp = USER_CODE + 2 * PAGE;
}

void on_system_call(long finishes, struct registers *user)
{
    if (finishes && current->image == 1) {
        current->image++;
        load(user);
    } else {
        current->has_ended = finishes;
        switch_stacks(&current->switched, &scheduler);
    }
    leave_kernel(user);
}

static void begin_process(void)
{
    struct registers *user = (struct registers *)&current->stack[PAGE / 8 - 64];
    load(user);
    leave_kernel(user);
}

static void schedule(void)
{
    for (int turn = 0; !processes[0].has_ended || !processes[1].has_ended; turn++) {
        current = &processes[turn % 2];
        if (!current->has_ended) {
            RT_WRITE_CSR(satp, 8UL << 60 | (unsigned long)current->tables[0] >> 12);
            __asm__ volatile("sfence.vma" : : : "memory");
            switch_stacks(&scheduler, &current->switched);
        }
    }
    rt_exit(0);
}

int main(void)
{
    for (int i = 0; i < 2; i++) {
        struct process *process = &processes[i];
        process->image = i;
        process->switched.ra = (unsigned long)begin_process;
        process->switched.sp = (unsigned long)&process->stack[PAGE / 8];
        process->tables[0][0] = ENTRY(process->tables[1], 1);
        process->tables[0][2] = ENTRY(0x80000000, KERNEL_PAGE);
        process->tables[1][0] = ENTRY(process->tables[2], 1);
        process->tables[2][USER_CODE / PAGE + 1] = ENTRY(process->user_stack, USER_PAGE);
        process->tables[2][TRAMPOLINE / PAGE] = ENTRY(from_user, KERNEL_PAGE);
        process->tables[2][0x100000 / PAGE] = ENTRY(0x100000, KERNEL_PAGE);
    }
    RT_WRITE_CSR(pmpaddr0, ~0UL);
    RT_WRITE_CSR(pmpcfg0, 0x1f);
    RT_WRITE_CSR(medeleg, 1 << 8);
    RT_WRITE_CSR(stvec, TRAMPOLINE);
    RT_WRITE_CSR(mstatus, 1 << 11);
    RT_WRITE_CSR(mepc, schedule);
    __asm__ volatile("mret");
    return 1;
}
