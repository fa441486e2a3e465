/*
 * Three threads that run the same code, on bare metal. They switch by a call of switch_stacks if
 * COOPERATIVE is set, and else at each timer interrupt and ecall. With ALONE, only main works.
 */
#include "diary.h"

#define THREADS 3
#define ROUNDS 3

void trap_entry(void);
void switch_stacks(unsigned long **from, unsigned long *to);

static struct diary diaries[THREADS + 1];
static struct diary trap_diary;
static unsigned long stacks[THREADS][1024] __attribute__((aligned(16)));
static unsigned long *saved[THREADS + 1]; /* main's is the last */
static volatile int is_done[THREADS];
static int current = THREADS;

RT_INLINE int next_thread(void)
{
    for (int i = 1; i <= THREADS; i++) {
        int thread = (current + i) % THREADS;
        if (!is_done[thread]) {
            return thread;
        }
    }
    return THREADS;
}

FUNCTION unsigned long *handle_trap(unsigned long *frame)
{
    NOTE(&trap_diary, 0);
    leaf(&trap_diary, 1, 0);
    if ((long)RT_READ_CSR(mcause) < 0) {
        trap_diary.seed = trap_diary.seed * 1103515245 + 12345;
        rt_set_timer(0, trap_diary.count < 4000 ? 16 + (trap_diary.seed >> 16) % 24 : 1 << 30);
    } else {
        frame[0] += 4;
    }
#if !COOPERATIVE && !ALONE
    saved[current] = frame;
    current = next_thread();
    frame = saved[current];
#endif
    return frame;
}

FUNCTION static void give_way(struct diary *diary, int depth)
{
    if (diary) {
        NOTE(diary, depth);
    }
#if COOPERATIVE
    int old = current;
    current = next_thread();
    if (current != old) {
        switch_stacks(&saved[old], saved[current]);
    }
#else
    __asm__ volatile("ecall" ::: "memory");
#endif
    __asm__ volatile("");
}

RT_INLINE void run_thread(int thread)
{
    diaries[thread].seed = (unsigned)thread;
    diaries[thread].pause = give_way;
    for (int i = 0; i < ROUNDS; i++) {
        work(&diaries[thread], 0);
    }
}

#define THREAD(name, number)                                                                       \
    FUNCTION static void name(void)                                                                \
    {                                                                                              \
        run_thread(number);                                                                        \
        is_done[number] = 1;                                                                       \
        for (;;) {                                                                                 \
            give_way(0, 0);                                                                        \
        }                                                                                          \
    }
THREAD(thread_a, 0)
THREAD(thread_b, 1)
THREAD(thread_c, 2)

int main(void)
{
    static void (*const entries[])(void) = {thread_a, thread_b, thread_c};
    for (int i = 0; i < THREADS; i++) {
        saved[i] = &stacks[i][1024 - 32];
        saved[i][0] = (unsigned long)entries[i];
    }
    RT_WRITE_CSR(mtvec, trap_entry);
    RT_WRITE_CSR(mie, 0x80UL);
    rt_set_timer(0, 100);
    RT_WRITE_CSR(mstatus, 0x1808UL);
#if ALONE
    for (int i = 0; i < THREADS; i++) {
        run_thread(i);
    }
#else
    while (!is_done[0] || !is_done[1] || !is_done[2]) {
        give_way(0, 0);
    }
#endif
    RT_WRITE_CSR(mstatus, 0x1800UL);

    for (int i = 0; i < THREADS; i++) {
        print_diary('A' + i, &diaries[i]);
    }
    print_diary('T', &trap_diary);
    return 0;
}
