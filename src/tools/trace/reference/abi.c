/*
 * NEMU's DiffTest ABI over the model. It is built once for each ST_XLEN and ST_GPR_COUNT.
 *
 * The ABI shows nothing of the DUT, so the model runs by itself, as SETTINGS says. Nor has it a way
 * to report a failure, so that ends the process.
 */
#include <inttypes.h>
#include <stdio.h>

#include "arch/riscv/registers.h"
#include "base/scan.h"
#include "tools/trace/lib/iss/iss.h"

#define SETTINGS "SYMTRAIL_DIFFTEST"
#define RESET_PC 0x80000000U
#define LONGEST_WORD 1024

#if ST_XLEN == 32
typedef uint32_t word;
#else
typedef uint64_t word;
#endif

#pragma GCC visibility push(default)
void difftest_init(int port);
void difftest_memcpy(word address, void *bytes, size_t size, bool to_ref);
void difftest_regcpy(void *block, bool to_ref);
void difftest_exec(uint64_t count);
void difftest_raise_intr(uint64_t cause);

/* By this, libsymtrail-trace knows that it has the same model. */
extern const bool difftest_is_symtrail;
#pragma GCC visibility pop

const bool difftest_is_symtrail = true;

static struct st_ram ram;
static struct st_iss *iss;

static _Noreturn void give_up(const char *cause)
{
    fprintf(stderr, "symtrail's reference: %s\n", cause);
    exit(EXIT_FAILURE);
}

static _Noreturn ST_COLD void give_up_on_step(void)
{
    struct st_buffer text = {0};
    if (ram.has_failed) {
        give_up("it is out of memory");
    }
    st_put_format(&text, "at pc 0x%" PRIx64 ", ", iss->pc);
    st_put_lacking(&text, iss, false);
    st_put(&text, ". If it is illegal on the DUT, put the DUT's ISA string in " SETTINGS);
    give_up(st_buffer_string(&text));
}

__attribute__((destructor)) static void stop(void)
{
    st_iss_free(iss);
    st_ram_free(&ram);
    iss = NULL;
    memset(&ram, 0, sizeof ram);
}

static void read_isa(struct st_slice settings, struct st_isa *isa)
{
    char text[LONGEST_WORD] = "";
    for (struct st_slice setting; (setting = st_scan_word(&settings)).length;) {
        if (!memchr(setting.text, '=', setting.length)) {
            (void)snprintf(text, sizeof text, "%.*s", (int)setting.length, setting.text);
        }
    }

    struct st_error err;
    if (!st_isa_parse(text[0] ? text : NULL, ST_XLEN, isa, &err)) {
        st_error_prefix(&err, SETTINGS);
        give_up(err.message);
    }
    if (ST_GPR_COUNT < ST_RV_FIRST_FLOAT) {
        st_isa_remove(isa, ST_EXT_I);
    }
}

static void set_csrs(struct st_slice settings)
{
    for (struct st_slice setting; (setting = st_scan_word(&settings)).length;) {
        if (!memchr(setting.text, '=', setting.length)) {
            continue;
        }
        struct st_slice rest = setting;
        int csr = st_rv_find_csr(st_scan_until(&rest, '='));
        uint64_t value;
        if (csr < 0 || !st_scan_hex(&rest, &value) || rest.length) {
            struct st_error err;
            st_fail(&err, SETTINGS ": '%.*s' is not a CSR with a value, as mstatus=0x1800 is",
                    (int)setting.length, setting.text);
            give_up(err.message);
        }
        st_iss_set_csr(iss, (unsigned)csr, value);
    }
}

void difftest_init(int port)
{
    (void)port;
    struct st_slice settings = st_slice_of(getenv(SETTINGS));
    struct st_isa isa;
    stop();
    read_isa(settings, &isa);
    iss = st_iss_new(&isa, &ram);
    if (!iss) {
        give_up("it is out of memory");
    }
    iss->pc = RESET_PC;
    set_csrs(settings);
}

void difftest_memcpy(word address, void *bytes, size_t size, bool to_ref)
{
    if (to_ref) {
        st_ram_write(&ram, address, bytes, size);
    } else {
        (void)st_ram_read(&ram, address, bytes, size);
    }
}

void difftest_regcpy(void *block, bool to_ref)
{
    word *restrict words = block;
    if (to_ref) {
        for (unsigned i = 0; i < ST_GPR_COUNT; i++) {
            st_iss_set_register(iss, i, words[i]);
        }
        iss->pc = words[ST_GPR_COUNT];
        return;
    }

    const uint64_t *restrict registers = iss->registers;
#pragma GCC unroll 8
    for (unsigned i = 0; i < ST_GPR_COUNT; i++) {
        words[i] = (word)registers[i];
    }
    words[ST_GPR_COUNT] = (word)iss->pc;
}

void difftest_exec(uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        if (ST_UNLIKELY(!st_iss_step(iss) || ram.has_failed)) {
            give_up_on_step();
        }
    }
}

void difftest_raise_intr(uint64_t cause)
{
    st_iss_force_trap(iss, (word)cause);
}
