/* The plugin of `trace record`, which runs inside QEMU and on its threads. */
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch/riscv/encoding.h"
#include "tools/trace/record/plugin/qemu.h"
#include "tools/trace/record/protocol.h"

/* A piece begins only below this, which leaves room for the longest vector access. */
#define FULL_WORDS (ST_BUFFER_WORDS - 8192)

/* Harts that run at once are put in order by the buffer, so theirs are short. */
#define FULL_WORDS_AMONG_HARTS 2048

static struct {
    struct st_shared *shared;
    int version;
    bool is_system;
    bool is_forked; /* a child of the traced program, which is not recorded */
    uint32_t threads;
    pthread_mutex_t lock; /* guards the queue, the definitions and `threads` */
} plugin = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Atomic uint32_t full_words = FULL_WORDS;

/* Tells the recorder why the plugin cannot go on, and waits for it to end QEMU. */
static _Noreturn void give_up(enum st_plugin_state why)
{
    plugin.shared->state = why;
    sem_post(&plugin.shared->news);
    for (;;) {
        pause();
    }
}

static ST_NOINLINE void hand_over(unsigned vcpu)
{
    struct st_shared *shared = plugin.shared;
    struct st_lane *lane = &shared->lanes[vcpu];
    if (plugin.is_forked || lane->words == 0) {
        lane->words = 0;
        return;
    }

    pthread_mutex_lock(&plugin.lock);
    shared->queue[shared->handed_over % ST_QUEUE_SIZE] =
        (struct st_handover){vcpu, lane->words, lane->thread};
    shared->handed_over++;
    pthread_mutex_unlock(&plugin.lock);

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
    struct st_shared *shared = plugin.shared;
    return shared->buffers[vcpu][shared->lanes[vcpu].sequence % ST_LANE_BUFFERS];
}

/* For this and the next, `data` is the event, less what is known only as the code runs. */
static void on_piece(unsigned vcpu, void *data)
{
    struct st_lane *lane = &plugin.shared->lanes[vcpu];
    if (ST_UNLIKELY(lane->words >= atomic_load_explicit(&full_words, memory_order_relaxed))) {
        hand_over(vcpu);
    }
    uint32_t words = lane->words;
    buffer_of(vcpu)[words] = (uintptr_t)data;
    atomic_signal_fence(memory_order_release);
    lane->words = words + 1;
}

/*
 * A kernel that has switched stacks unlocks the old one next, and another hart may take that up at
 * once. So the switch is handed over first, and comes before it in the trace.
 */
static void on_switching_piece(unsigned vcpu, void *data)
{
    plugin.shared->lanes[vcpu].has_switched = true;
    on_piece(vcpu, data);
}

static void on_fencing_piece(unsigned vcpu, void *data)
{
    struct st_lane *lane = &plugin.shared->lanes[vcpu];
    if (lane->has_switched && plugin.shared->lane_count > 1) {
        lane->has_switched = false;
        hand_over(vcpu);
    }
    on_piece(vcpu, data);
}

static void on_access(unsigned vcpu, uint32_t access, uint64_t address, void *data)
{
    uint64_t event = (uintptr_t)data;
    event |= (1ULL << qemu_plugin_mem_size_shift(access) & UINT8_MAX) << ST_EVENT_SIZE_SHIFT;
    event |= qemu_plugin_mem_is_store(access) ? ST_EVENT_STORE : 0;
    if (plugin.is_system) {
        const struct qemu_plugin_hwaddr *place = qemu_plugin_get_hwaddr(access, address);
        event |= place && qemu_plugin_hwaddr_is_io(place) ? ST_EVENT_DEVICE : 0;
    }

    struct st_lane *lane = &plugin.shared->lanes[vcpu];
    uint32_t words = lane->words;
    if (ST_UNLIKELY(words + 2 > ST_BUFFER_WORDS)) {
        plugin.shared->lost_accesses++;
        return;
    }
    uint64_t *to = buffer_of(vcpu) + words;
    to[0] = event;
    to[1] = address;
    atomic_signal_fence(memory_order_release);
    lane->words = words + 2;
}

/* A hart that waits hands over what it has, so that it comes before what others do meanwhile. */
static void on_wait(unsigned vcpu)
{
    if (plugin.shared->lane_count > 1 || plugin.shared->has_limit) {
        hand_over(vcpu);
    }
}

static void on_syscall(unsigned vcpu, int64_t number)
{
    enum {
        CLONE = 220,
        CLONE3 = 435
    };
    if (number == CLONE || number == CLONE3) {
        hand_over(vcpu);
    }
    on_wait(vcpu);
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
    return is_shared && plugin.is_system &&
           plugin.shared->qemu_release >= ST_QEMU_RELEASE(9, 2, 50);
}

/* In user mode each thread is a virtual processor, and their numbers are used again. */
static void on_start(unsigned vcpu)
{
    struct st_shared *shared = plugin.shared;
    if (vcpu >= ST_MAX_HARTS) {
        give_up(ST_PLUGIN_TOO_MANY_HARTS);
    }
    if (mixes_harts()) {
        give_up(ST_PLUGIN_HARTS_ARE_MIXED);
    }

    pthread_mutex_lock(&plugin.lock);
    for (; shared->lane_count <= vcpu; shared->lane_count++) {
        sem_init(&shared->lanes[shared->lane_count].spare, true, ST_LANE_BUFFERS - 1);
    }
    shared->lanes[vcpu].thread = plugin.is_system ? vcpu : plugin.threads++;
    full_words = shared->lane_count > 1 ? FULL_WORDS_AMONG_HARTS : FULL_WORDS;
    pthread_mutex_unlock(&plugin.lock);
}

/* When QEMU translates code, the plugin cuts it into pieces and defines them. */

#define DEFINITION_HEADER_SIZE 16
#define MAX_PATH 4096

struct host_range {
    uintptr_t start;
    uintptr_t end;
};

static struct st_code pieces;
static ST_VEC(struct host_range) known_mappings;

static void define(uint32_t kind, uint64_t pc, const void *bytes, uint32_t size)
{
    struct st_shared *shared = plugin.shared;
    if (!st_fits(shared->defined_size, DEFINITION_HEADER_SIZE + size, ST_DEFINITIONS_SIZE)) {
        give_up(ST_PLUGIN_TOO_MUCH_CODE);
    }
    uint8_t *to = shared->definitions + shared->defined_size;
    st_store64_le(to, kind | (uint64_t)size << 32);
    st_store64_le(to + 8, pc);
    memcpy(to + DEFINITION_HEADER_SIZE, bytes, size);
    shared->defined_size += DEFINITION_HEADER_SIZE + size;
}

/* In user mode, the program's files are mapped into QEMU's own address space. */
static void define_mapping(uint64_t pc, uintptr_t host_addr)
{
    ST_VEC_EACH (range, &known_mappings) {
        if (host_addr >= range->start && host_addr < range->end) {
            return;
        }
    }

    FILE *maps = fopen("/proc/self/maps", "re");
    char line[MAX_PATH + 128];
    while (maps && fgets(line, sizeof line, maps)) {
        char *rest;
        struct host_range range = {.start = strtoull(line, &rest, 16)};
        range.end = strtoull(rest + 1, &rest, 16);
        if (host_addr < range.start || host_addr >= range.end) {
            continue;
        }

        uint64_t file_offset = strtoull(rest + strlen(" rwxp "), &rest, 16);
        const char *path = strchr(rest, '/');
        if (st_vec_push(&known_mappings, range) && path) {
            uint8_t bytes[8 + sizeof line] = {0};
            size_t length = strcspn(path, "\n");
            st_store64_le(bytes, file_offset + (host_addr - range.start));
            memcpy(bytes + 8, path, length);
            define(ST_DEFINE_MAPPING, pc, bytes, (uint32_t)(8 + length + 1));
        }
        break;
    }
    if (maps) {
        (void)fclose(maps);
    }
}

static uint32_t bits_of(const struct qemu_plugin_insn *instruction)
{
    uint8_t bytes[4] = {0};
    size_t size = st_min(qemu_plugin_insn_size(instruction), sizeof bytes);
    if (plugin.version >= QEMU_COPYING_VERSION) {
        qemu_copy_bytes *volatile copy = (qemu_copy_bytes *)(void (*)(void))qemu_find_bytes;
        copy(instruction, bytes, size);
    } else {
        memcpy(bytes, qemu_find_bytes(instruction), size);
    }
    return st_load32(bytes, false);
}

/* Integer arithmetic and jumps. Bits that are illegal end QEMU's own block, so they may pass. */
static bool is_simple(uint32_t bits)
{
    if ((bits & 3) != 3) {
        return !st_is_plain_access(bits) && (bits & 0xe003) != 0xa002;
    }
    return (bits & 0x57) == 0x13 || (bits & 0x5f) == 0x17 || (bits & 0x70) == 0x60;
}

static bool is_float_arithmetic(uint32_t bits)
{
    return (bits & 0x7f) == 0x53 || (bits & 0x73) == 0x43;
}

/* Whether the instruction could trap and leave no sign of it. */
static bool ends_piece(uint32_t bits, bool *has_checked_rounding)
{
    enum {
        LAST_STATIC_MODE = 4,
        DYNAMIC_MODE = 7
    };
    if (!is_float_arithmetic(bits)) {
        return !is_simple(bits) && !st_is_plain_access(bits);
    }

    /* It traps on a bad rounding mode, and frm cannot change within a block. */
    unsigned mode = bits >> 12 & 7;
    bool may_trap = mode == DYNAMIC_MODE ? !*has_checked_rounding : mode > LAST_STATIC_MODE;
    *has_checked_rounding |= mode == DYNAMIC_MODE;
    return may_trap;
}

static bool loads_sp(uint32_t bits)
{
    bool is_load = (bits & 3) == 3 ? (bits & 0x7f) == 0x03 : (bits & 0xc003) == 0x4002;
    return is_load && (bits >> 7 & 31) == 2;
}

static qemu_execution_callback *callback_for(const uint32_t *bits, uint32_t count)
{
    for (uint32_t i = 0; plugin.is_system && i < count; i++) {
        if (loads_sp(bits[i])) {
            return on_switching_piece;
        }
    }
    unsigned last = st_rv_major(bits[count - 1]);
    bool fences = last == ST_RV_MAJOR_MISC_MEM || last == ST_RV_MAJOR_AMO;
    return plugin.is_system && fences ? on_fencing_piece : on_piece;
}

static void instrument_piece(struct qemu_plugin_tb *tb, size_t first, const uint32_t *bits,
                             uint32_t count)
{
    struct qemu_plugin_insn *start = qemu_plugin_tb_get_insn(tb, first);
    uint64_t pc = qemu_plugin_insn_vaddr(start);
    size_t known = pieces.blocks.count;
    uint64_t number = st_code_block(&pieces, pc, bits, count);
    if (number == ST_NO_BLOCK) {
        give_up(ST_PLUGIN_TOO_MUCH_CODE);
    }
    if (number == known) {
        define(ST_DEFINE_PIECE, pc, bits, count * (uint32_t)sizeof *bits);
    }

    qemu_plugin_register_vcpu_insn_exec_cb(start, callback_for(bits, count), QEMU_NO_REGISTERS,
                                           (void *)(uintptr_t)(number << 32));
    for (uint64_t i = 0; i < count; i++) {
        if (!is_simple(bits[i]) && !is_float_arithmetic(bits[i])) {
            uint64_t event = number << 32 | i << ST_EVENT_OFFSET_SHIFT | ST_EVENT_ACCESS;
            qemu_plugin_register_vcpu_mem_cb(qemu_plugin_tb_get_insn(tb, first + i), on_access,
                                             QEMU_NO_REGISTERS, QEMU_LOADS_AND_STORES,
                                             (void *)(uintptr_t)event);
        }
    }
}

static void on_translation(struct qemu_plugin_tb *tb)
{
    size_t total = qemu_plugin_tb_n_insns(tb);
    if (plugin.is_forked || total == 0) {
        return;
    }

    pthread_mutex_lock(&plugin.lock);
    if (!plugin.is_system) {
        const struct qemu_plugin_insn *first = qemu_plugin_tb_get_insn(tb, 0);
        define_mapping(qemu_plugin_insn_vaddr(first), (uintptr_t)qemu_plugin_insn_haddr(first));
    }

    uint32_t bits[ST_MAX_PIECE];
    uint32_t count = 0;
    bool has_checked_rounding = false;
    for (size_t i = 0; i < total; i++) {
        bits[count++] = bits_of(qemu_plugin_tb_get_insn(tb, i));
        if (ends_piece(bits[count - 1], &has_checked_rounding) || count == ST_MAX_PIECE ||
            i + 1 == total) {
            instrument_piece(tb, i + 1 - count, bits, count);
            count = 0;
        }
    }
    pthread_mutex_unlock(&plugin.lock);
}

/* The plugin's start, for each version of QEMU's interface. */

int qemu_plugin_version;

/* QEMU reads the version before it calls anything, and takes only a narrow range of them. */
__attribute__((constructor)) static void choose_version(void)
{
    plugin.shared = mmap(NULL, sizeof *plugin.shared, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_NORESERVE, ST_QEMU_MEMORY_FD, 0);
    if (plugin.shared != MAP_FAILED && plugin.shared->qemu_release >= ST_QEMU_RELEASE(11, 0, 50)) {
        qemu_plugin_version = QEMU_DATA_VERSION;
    } else {
        qemu_plugin_version = qemu_plugin_n_max_vcpus ? 1 : 2;
    }
}

/* The child's code is already instrumented, so it gets memory of its own to write to. */
static void leave_recording(void)
{
    plugin.is_forked = true;
    plugin.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (mmap(plugin.shared, sizeof *plugin.shared, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) == MAP_FAILED) {
        _exit(EXIT_FAILURE);
    }
}

static void on_start_with_id(uint64_t id, unsigned vcpu)
{
    (void)id;
    on_start(vcpu);
}

static void on_wait_with_id(uint64_t id, unsigned vcpu)
{
    (void)id;
    on_wait(vcpu);
}

static void on_syscall_with_id(uint64_t id, unsigned vcpu, int64_t number)
{
    (void)id;
    on_syscall(vcpu, number);
}

static void on_translation_with_id(uint64_t id, struct qemu_plugin_tb *tb)
{
    (void)id;
    on_translation(tb);
}

/* Each callback leaves out the last parameters, which it does not need. Every ABI allows that. */
static void register_callbacks(uint64_t id)
{
#define CHOOSE(name)                                                                               \
    (qemu_plugin_version < QEMU_DATA_VERSION ? (qemu_callback)name##_with_id : (qemu_callback)name)
    qemu_plugin_register_vcpu_init_cb(id, CHOOSE(on_start), NULL);
    qemu_plugin_register_vcpu_idle_cb(id, CHOOSE(on_wait), NULL);
    qemu_plugin_register_vcpu_syscall_cb(id, CHOOSE(on_syscall), NULL);
    qemu_plugin_register_vcpu_tb_trans_cb(id, CHOOSE(on_translation), NULL);
#undef CHOOSE
}

int qemu_plugin_install(uint64_t id, const struct qemu_info *info, int argc, char **argv)
{
    (void)argc;
    (void)argv;
    close(ST_QEMU_MEMORY_FD); /* the program must find neither open */
    close(ST_QEMU_PLUGIN_FD);
    if (plugin.shared == MAP_FAILED || pthread_atfork(NULL, NULL, leave_recording) != 0) {
        return -1;
    }
    madvise(plugin.shared, sizeof *plugin.shared, MADV_DONTDUMP);

    plugin.version = info->version;
    plugin.is_system = info->is_system;
    register_callbacks(id);
    plugin.shared->state = ST_PLUGIN_RUNNING;
    return 0;
}
