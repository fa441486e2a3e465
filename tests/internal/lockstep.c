/*
 * lockstep DUT.so REF.so XLEN REGISTERS IMAGE STEPS [EVENT=NUMBER]...
 *
 * Runs tests/programs/difftest/reference.c as the DUT, through symtrail/difftest.h, and prints the
 * failure or "same". Each event happens at the step with its number; see `run`. pc_offset and
 * flags set those options.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <symtrail/difftest.h>

#define BASE 0x80000000U
#define NEVER UINT64_MAX

static char **events;
static struct symtrail_difftest_options options = {.size = sizeof options, .pc = BASE};
static struct symtrail_error error;
static uint8_t block[33 * 8];

static void (*copy_memory)(uint32_t address, void *bytes, size_t size, bool to_ref);
static void (*copy_registers)(void *block, bool to_ref);
static void (*execute)(uint64_t count);
static void (*raise_interrupt)(uint64_t cause);
static struct {
    uint64_t address, size, value;
} * last_store;

static uint64_t number_of(const char *name, uint64_t otherwise)
{
    for (char **event = events; *event; event++) {
        if (strncmp(*event, name, strlen(name)) == 0 && (*event)[strlen(name)] == '=') {
            return strtoull(*event + strlen(name) + 1, NULL, 0);
        }
    }
    return otherwise;
}

static uint64_t dut_pc(void)
{
    uint64_t pc = 0;
    copy_registers(block, false);
    memcpy(&pc, block + options.register_count * options.xlen / 8, options.xlen / 8);
    return pc;
}

static void tell_of_store(struct symtrail_difftest *test, uint64_t step)
{
    unsigned size = (unsigned)last_store->size;
    uint64_t value = last_store->value ^ (step >= number_of("wrong_store", NEVER));
    if (size == 0 || step >= number_of("lose_store", NEVER)) {
        return;
    }
    if (step < number_of("split_store", NEVER)) {
        symtrail_difftest_store(test, last_store->address, size, value);
        return;
    }
    for (unsigned i = 0; i < size; i++) {
        symtrail_difftest_store(test, last_store->address + i, 1, value >> 8 * i);
    }
}

static bool run(struct symtrail_difftest *test, uint64_t step)
{
    if (step == number_of("interrupt", NEVER) || step == number_of("untold_interrupt", NEVER)) {
        uint64_t cause = 1ULL << (options.xlen == 32 ? 31 : 63) | 7;
        raise_interrupt(cause);
        if (step == number_of("interrupt", NEVER) &&
            !symtrail_difftest_interrupt(test, cause, dut_pc())) {
            return false;
        }
    }
    if (step == number_of("skip_dut", NEVER)) {
        symtrail_difftest_skip_dut(test, 3, (unsigned)number_of("patience", 3));
    }
    if (step == number_of("skip_ref", NEVER)) {
        symtrail_difftest_skip_ref(test);
    }

    uint32_t bits;
    uint64_t pc = dut_pc();
    copy_memory((uint32_t)pc, &bits, sizeof bits, false);
    last_store->size = 0;
    execute(1);
    tell_of_store(test, step);

    uint64_t next_pc = dut_pc();
    if (step == number_of("flip", NEVER)) { /* the top bit of s1 */
        block[10 * options.xlen / 8 - 1] ^= 0x80;
        copy_registers(block, true);
    }
    return symtrail_difftest_step(test, pc, bits, next_pc);
}

int main(int argc, char **argv)
{
    static uint8_t image[1 << 16];
    void *dut = argc >= 7 ? dlopen(argv[1], RTLD_NOW) : NULL;
    FILE *file = dut ? fopen(argv[5], "rb") : NULL;
    if (!file) {
        return 2;
    }
    size_t image_size = fread(image, 1, sizeof image, file);
    fclose(file);
    copy_memory = dlsym(dut, "difftest_memcpy");
    copy_registers = dlsym(dut, "difftest_regcpy");
    execute = dlsym(dut, "difftest_exec");
    raise_interrupt = dlsym(dut, "difftest_raise_intr");
    last_store = dlsym(dut, "last_store");
    copy_memory(BASE, image, image_size, true);

    events = argv + 7;
    options.reference = argv[2];
    options.registers = block;
    options.xlen = (uint32_t)strtoul(argv[3], NULL, 0);
    options.register_count = (uint32_t)strtoul(argv[4], NULL, 0);
    options.flags = (uint32_t)number_of("flags", SYMTRAIL_DIFFTEST_STORES);
    options.pc_offset = number_of("pc_offset", 0);

    struct symtrail_difftest *test = symtrail_difftest_open(&options, &error);
    symtrail_difftest_copy(test, BASE, image, image_size);
    for (uint64_t step = 0; test && step < strtoull(argv[6], NULL, 0) && run(test, step); step++) {
    }
    const char *failure = test ? symtrail_difftest_failure(test) : error.message;
    puts(failure ? failure : "same");
    symtrail_difftest_close(test);
    return 0;
}
