#include "tools/trace/replay/host_calls.h"

#include "arch/riscv/encoding.h"
#include "tools/trace/replay/image.h"

#define NUMBER_REGISTER (ST_RV_A0 + 7)
#define LONGEST_BUFFER (16 * ST_MIB)
#define LARGEST_STACK (8 * ST_MIB)
#define FIXED_MAPPING 0x10

/* Linux's include/uapi/asm-generic/unistd.h. */
enum {
    LINUX_BRK = 214,
    LINUX_MUNMAP = 215,
    LINUX_MREMAP = 216,
    LINUX_MMAP = 222,
    LINUX_MADVISE = 233,
};

/* A call that writes to one buffer at most. Sizes are those of RV64. */
struct linux_call {
    uint16_t number;
    uint8_t buffer; /* the argument that points at it, from 1; 0 if there is none */
    uint8_t length; /* the argument that has its size, from 1; or else: */
    uint16_t size;
};

static const struct linux_call linux_calls[] = {
    {17, 1, 2},       /* getcwd */
    {23},             /* dup */
    {24},             /* dup3 */
    {35},             /* unlinkat */
    {48},             /* faccessat */
    {56},             /* openat */
    {57},             /* close */
    {59, 1, 0, 8},    /* pipe2 */
    {61, 2, 3},       /* getdents64 */
    {63, 2, 3},       /* read */
    {64},             /* write */
    {66},             /* writev */
    {67, 2, 3},       /* pread64 */
    {78, 3, 4},       /* readlinkat */
    {79, 3, 0, 128},  /* newfstatat */
    {80, 2, 0, 128},  /* fstat */
    {93},             /* exit */
    {94},             /* exit_group */
    {96},             /* set_tid_address */
    {99},             /* set_robust_list */
    {113, 2, 0, 16},  /* clock_gettime */
    {124},            /* sched_yield */
    {134, 3, 0, 24},  /* rt_sigaction */
    {135, 3, 4},      /* rt_sigprocmask */
    {160, 1, 0, 390}, /* uname */
    {172},            /* getpid */
    {173},            /* getppid */
    {174},            /* getuid */
    {175},            /* geteuid */
    {176},            /* getgid */
    {177},            /* getegid */
    {178},            /* gettid */
    {179, 1, 0, 112}, /* sysinfo */
    {226},            /* mprotect */
    {261, 4, 0, 16},  /* prlimit64 */
    {278, 1, 2},      /* getrandom */
    {291, 5, 0, 256}, /* statx */
    {403, 2, 0, 16},  /* clock_gettime64 */
};

enum {
    LINUX_IOCTL = 29,
    LINUX_LSEEK = 62, /* on RV32 it is llseek, which stores its result */
    TERMINAL_GET = 0x5401,
    TERMINAL_SIZE = 36,
};

/* Arm's "Semihosting for AArch32 and AArch64", which RISC-V takes over. */
enum {
    SYS_OPEN = 0x01,
    SYS_WRITE = 0x05,
    SYS_READ = 0x06,
    SYS_READC = 0x07,
    SYS_FLEN = 0x0c,
    SYS_REMOVE = 0x0e,
    SYS_ERRNO = 0x13,
    SYS_GET_CMDLINE = 0x15,
};

/* From 1. */
static bool read_argument(const struct st_iss *iss, unsigned place, uint64_t *value)
{
    *value = st_iss_register(iss, ST_RV_A0 + place - 1);
    return st_iss_knows(iss, ST_RV_A0 + place - 1);
}

static bool forget_buffer(struct st_replayer *replay, uint64_t address, uint64_t size)
{
    if (size > LONGEST_BUFFER) {
        return false;
    }
    if (address) {
        st_ram_write(replay->iss->ram, address, NULL, size);
        replay->host_buffer = (struct st_replay_span){address, size};
    }
    return true;
}

static bool forget_argument(struct st_replayer *replay, struct linux_call call)
{
    uint64_t address = 0;
    uint64_t size = call.size;
    return (!call.buffer || read_argument(replay->iss, call.buffer, &address)) &&
           (!call.length || read_argument(replay->iss, call.length, &size)) &&
           forget_buffer(replay, address, size);
}

static bool is_allocated(void *context, uint64_t address)
{
    const struct st_replayer *replay = context;
    uint64_t sp = replay->known_sp;
    return address - (sp - sp % ST_RV_PAGE) >= LARGEST_STACK &&
           !st_image_has_page(replay->program, address);
}

/* The heap and the mappings may have lost pages, which come back as zeros. */
static bool forget_allocated(struct st_replayer *replay)
{
    st_ram_forget_if(replay->iss->ram, is_allocated, replay);
    return true;
}

static bool follow_brk(struct st_replayer *replay)
{
    uint64_t end;
    bool is_known = read_argument(replay->iss, 1, &end);
    if (is_known && end == 0) {
        return true;
    }

    bool grows = is_known && end >= replay->heap_end;
    replay->heap_end = is_known ? end : UINT64_MAX;
    return grows || forget_allocated(replay);
}

static bool follow_linux(struct st_replayer *replay, uint64_t number)
{
    const struct st_iss *iss = replay->iss;
    const struct linux_call range = {.buffer = 1, .length = 2};
    uint64_t word;
    switch (number) {
    case LINUX_BRK:
        return follow_brk(replay);
    case LINUX_MMAP:
        return (read_argument(iss, 4, &word) && !(word & FIXED_MAPPING)) ||
               forget_argument(replay, range) || forget_allocated(replay);
    case LINUX_MUNMAP:
    case LINUX_MADVISE:
        return forget_argument(replay, range) || forget_allocated(replay);
    case LINUX_MREMAP:
        return forget_allocated(replay);
    case LINUX_LSEEK:
        return iss->isa.xlen == 64;
    case LINUX_IOCTL:
        return read_argument(iss, 2, &word) && word == TERMINAL_GET &&
               forget_argument(replay, (struct linux_call){.buffer = 3, .size = TERMINAL_SIZE});
    default:
        break;
    }

    for (size_t i = 0; i < ST_COUNT(linux_calls); i++) {
        if (linux_calls[i].number == number) {
            return forget_argument(replay, linux_calls[i]);
        }
    }
    return false;
}

/* The parameter block has the buffer's address at `place`, and then its size. */
static bool forget_parameter(struct st_replayer *replay, unsigned place)
{
    struct st_iss *iss = replay->iss;
    size_t word = iss->isa.xlen / 8;
    uint8_t bytes[2 * sizeof(uint64_t)];
    uint64_t block;
    if (!read_argument(iss, 2, &block) ||
        !st_iss_peek(iss, block + place * word, bytes, 2 * word)) {
        return false;
    }
    return forget_buffer(replay, st_load_sized(bytes, (unsigned)word, false),
                         st_load_sized(bytes + word, (unsigned)word, false));
}

static bool follow_semihosting(struct st_replayer *replay, uint64_t number)
{
    struct st_iss *iss = replay->iss;
    size_t word = iss->isa.xlen / 8;
    if (number == SYS_READ) {
        return forget_parameter(replay, 1);
    }
    if (number == SYS_GET_CMDLINE && forget_parameter(replay, 0)) {
        st_ram_write(iss->ram, st_iss_register(iss, ST_RV_A0 + 1) + word, NULL, word);
        return true;
    }
    return (number >= SYS_OPEN && number <= SYS_WRITE) ||
           (number >= SYS_READC && number <= SYS_FLEN) ||
           (number >= SYS_REMOVE && number <= SYS_ERRNO);
}

bool st_replay_host_call(void *context, struct st_iss *iss)
{
    struct st_replayer *replay = context;
    bool is_linux = iss->op->operation == ST_OP_ECALL;
    unsigned reg = is_linux ? NUMBER_REGISTER : ST_RV_A0;
    uint64_t number = st_iss_register(iss, reg);
    bool is_known = st_iss_knows(iss, reg) && !iss->csrs[ST_CSR_SATP].value &&
                    (is_linux ? follow_linux(replay, number) : follow_semihosting(replay, number));

    st_iss_forget_register(iss, ST_RV_A0);
    replay->is_hosted |= is_linux && is_known;
    replay->has_called_host = true;
    replay->may_have_stored = !is_known;
    return is_known;
}
