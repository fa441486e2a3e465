/* What the plugin does while the program runs. */
#include <unistd.h>

#include "tools/trace/record/plugin/plugin.h"

/* A piece begins only below this, which leaves room for the longest vector access. */
#define FULL_WORDS (ST_BUFFER_WORDS - 8192)

/* Harts that run at once are put in order by the buffer, so theirs are short. */
#define FULL_WORDS_AMONG_HARTS 2048

struct st_plugin st_plugin = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Atomic uint32_t full_words = FULL_WORDS;

void st_plugin_give_up(enum st_plugin_state why)
{
    st_plugin.shared->state = why;
    sem_post(&st_plugin.shared->news);
    for (;;) {
        pause();
    }
}

static ST_NOINLINE void hand_over(unsigned vcpu)
{
    struct st_shared *shared = st_plugin.shared;
    struct st_lane *lane = &shared->lanes[vcpu];
    if (st_plugin.is_forked || lane->words == 0) {
        lane->words = 0;
        return;
    }

    pthread_mutex_lock(&st_plugin.lock);
    shared->queue[shared->handed_over % ST_QUEUE_SIZE] =
        (struct st_handover){vcpu, lane->words, lane->thread};
    shared->handed_over++;
    pthread_mutex_unlock(&st_plugin.lock);

    /* In this order, a kill at any point leaves no buffer to be read twice. */
    lane->words = 0;
    atomic_signal_fence(memory_order_seq_cst);
    lane->sequence++;
    sem_post(&shared->news);
    while (sem_wait(&lane->spare) != 0) {
    }
}

ST_INLINE uint64_t *buffer_of(unsigned vcpu)
{
    struct st_shared *shared = st_plugin.shared;
    return shared->buffers[vcpu][shared->lanes[vcpu].sequence % ST_LANE_BUFFERS];
}

void st_plugin_on_piece(unsigned vcpu, void *data)
{
    struct st_lane *lane = &st_plugin.shared->lanes[vcpu];
    if (ST_UNLIKELY(lane->words >= atomic_load_explicit(&full_words, memory_order_relaxed))) {
        hand_over(vcpu);
    }
    uint32_t words = lane->words;
    buffer_of(vcpu)[words] = (uintptr_t)data;
    atomic_signal_fence(memory_order_release);
    lane->words = words + 1;
}

void st_plugin_on_access(unsigned vcpu, uint32_t access, uint64_t address, void *data)
{
    uint64_t event = (uintptr_t)data;
    event |= (1ULL << qemu_plugin_mem_size_shift(access) & UINT8_MAX) << ST_EVENT_SIZE_SHIFT;
    event |= qemu_plugin_mem_is_store(access) ? ST_EVENT_STORE : 0;
    if (st_plugin.is_system) {
        const struct qemu_plugin_hwaddr *place = qemu_plugin_get_hwaddr(access, address);
        event |= place && qemu_plugin_hwaddr_is_io(place) ? ST_EVENT_DEVICE : 0;
    }

    struct st_lane *lane = &st_plugin.shared->lanes[vcpu];
    uint32_t words = lane->words;
    if (ST_UNLIKELY(words + 2 > ST_BUFFER_WORDS)) {
        st_plugin.shared->lost_accesses++;
        return;
    }
    uint64_t *to = buffer_of(vcpu) + words;
    to[0] = event;
    to[1] = address;
    atomic_signal_fence(memory_order_release);
    lane->words = words + 2;
}

/* A hart that waits hands over what it has, so that it comes before what others do meanwhile. */
void st_plugin_on_wait(unsigned vcpu)
{
    if (st_plugin.shared->lane_count > 1 || st_plugin.shared->has_limit) {
        hand_over(vcpu);
    }
}

void st_plugin_on_syscall(unsigned vcpu, int64_t number)
{
    enum {
        CLONE = 220,
        CLONE3 = 435
    };
    if (number == CLONE || number == CLONE3) {
        hand_over(vcpu);
    }
    st_plugin_on_wait(vcpu);
}

/*
 * Where harts take turns on one thread, QEMU 10.0 and later build the number of the hart that
 * translates a block into its code, and then let all harts run it.
 */
static bool mixes_harts(void)
{
    static _Thread_local bool has_hart;
    bool is_shared = has_hart;
    has_hart = true;
    return is_shared && st_plugin.is_system &&
           st_plugin.shared->qemu_release >= ST_QEMU_RELEASE(9, 2, 50);
}

/* In user mode each thread is a virtual processor, and their numbers are used again. */
void st_plugin_on_start(unsigned vcpu)
{
    struct st_shared *shared = st_plugin.shared;
    if (vcpu >= ST_MAX_HARTS) {
        st_plugin_give_up(ST_PLUGIN_TOO_MANY_HARTS);
    }
    if (mixes_harts()) {
        st_plugin_give_up(ST_PLUGIN_HARTS_ARE_MIXED);
    }

    pthread_mutex_lock(&st_plugin.lock);
    for (; shared->lane_count <= vcpu; shared->lane_count++) {
        sem_init(&shared->lanes[shared->lane_count].spare, true, ST_LANE_BUFFERS - 1);
    }
    shared->lanes[vcpu].thread = st_plugin.is_system ? vcpu : st_plugin.threads++;
    full_words = shared->lane_count > 1 ? FULL_WORDS_AMONG_HARTS : FULL_WORDS;
    pthread_mutex_unlock(&st_plugin.lock);
}
