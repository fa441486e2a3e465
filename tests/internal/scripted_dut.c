/*
 * Plays a DUT to symtrail/difftest.h, and prints the failure or "same". Standard input has a
 * command on each line, with numbers in hexadecimal. The first is `open`; see `obey` for the
 * others.
 *
 *   open XLEN REGISTERS PC ISA REFERENCE      with - for no ISA string, or for the model
 */
#include <stdlib.h>
#include <string.h>
#include <symtrail/trace.h>

#define WORD 512

static struct symtrail_difftest_options options = {.size = sizeof options,
                                                   .flags = SYMTRAIL_DIFFTEST_STORES};
static uint32_t narrow[32];
static uint64_t variables[SYMTRAIL_FIRST_CSR + 4096]; /* the registers of RV64 come first */

static void obey(struct symtrail_difftest *test, const char *command, const uint64_t number[3])
{
    unsigned first = (unsigned)number[0];
    if (strcmp(command, "copy") == 0) { /* ADDRESS WORD */
        symtrail_difftest_copy(test, number[0], &number[1], sizeof(uint32_t));
    } else if (strcmp(command, "write") == 0) { /* REGISTER VALUE */
        variables[first] = number[1];
        narrow[first % 32] = first < 32 ? (uint32_t)number[1] : narrow[first % 32];
    } else if (strcmp(command, "store") == 0) { /* ADDRESS SIZE VALUE */
        symtrail_difftest_store(test, number[0], (unsigned)number[1], number[2]);
    } else if (strcmp(command, "step") == 0) { /* BITS NEXT_PC, which is the next in line if 0 */
        uint64_t pc = options.pc;
        options.pc = number[1] ? number[1] : pc + (first % 4 == 3 ? 4 : 2);
        symtrail_difftest_step(test, pc, first, options.pc);
    } else if (strcmp(command, "interrupt") == 0) { /* MCAUSE HANDLER */
        options.pc = number[1];
        symtrail_difftest_interrupt(test, number[0], number[1]);
    } else if (strcmp(command, "set") == 0) { /* REGISTER VALUE */
        symtrail_difftest_set(test, first, number[1]);
    } else if (strcmp(command, "watch") == 0) { /* REGISTER SIZE */
        symtrail_difftest_watch(test, first, &variables[first], number[1]);
    } else {
        symtrail_difftest_skip_ref(test);
    }
}

static struct symtrail_difftest *open_reference(const char *line, struct symtrail_error *error)
{
    static char isa[WORD];
    static char reference[WORD];
    char *rest = strchr(line, ' ');
    options.xlen = (uint32_t)strtoul(rest, &rest, 16);
    options.register_count = (uint32_t)strtoul(rest, &rest, 16);
    options.pc = strtoull(rest, &rest, 16);
    if (sscanf(rest, "%511s %511s", isa, reference) != 2) {
        exit(2);
    }
    options.registers = options.xlen == 32 ? (void *)narrow : variables;
    options.isa = strcmp(isa, "-") ? isa : NULL;
    options.reference = strcmp(reference, "-") ? reference : NULL;
    return symtrail_difftest_open(&options, error);
}

int main(void)
{
    char line[4 * WORD];
    struct symtrail_error error = {.message = "no script"};
    struct symtrail_difftest *test =
        fgets(line, sizeof line, stdin) ? open_reference(line, &error) : NULL;
    while (test && fgets(line, sizeof line, stdin)) {
        uint64_t numbers[3];
        char *rest = line + strcspn(line, " \n");
        char *end = rest;
        for (size_t i = 0; i < 3; i++) {
            numbers[i] = strtoull(rest, &rest, 16);
        }
        *end = '\0';
        obey(test, line, numbers);
    }

    const char *failure = test ? symtrail_difftest_failure(test) : error.message;
    puts(failure ? failure : "same");
    symtrail_difftest_close(test);
    return 0;
}
