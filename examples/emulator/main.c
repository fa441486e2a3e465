/* An RV32IM emulator with symtrail's ring, trace file and DiffTest. See docs/trace/difftest.md. */
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"

enum {
    EXIT_USAGE = 2,
    EXIT_DIFFERENT = 3,
};

static const char usage[] =
    "usage: emulator [FLAGS] ELF\n"
    "\n"
    "  --ring N        show the last N instructions on a failure (default 16); 0 for no ring\n"
    "  --record FILE   write a trace for `symtrail trace`\n"
    "  --diff REF      check each instruction against `model`, or a shared object\n"
    "  --limit N       stop after N instructions\n"
    "  --bug NAME      make one of these mistakes:\n"
#define X(id, name, description) "      " name ": " description "\n"
    BUGS(X);
#undef X

static const char *const bug_names[] = {
#define X(id, name, description) [BUG_##id] = name,
    BUGS(X)
#undef X
};

struct flags {
    const char *program;
    const char *record;
    const char *reference;
    uint64_t ring_size;
    uint64_t limit;
    enum bug bug;
};

static bool parse_number(const char *text, uint64_t *value)
{
    char *end;
    *value = strtoull(text, &end, 0);
    return end != text && *end == '\0';
}

static bool parse_bug(const char *name, enum bug *bug)
{
    for (size_t i = 1; i < sizeof bug_names / sizeof *bug_names; i++) {
        if (strcmp(name, bug_names[i]) == 0) {
            *bug = (enum bug)i;
            return true;
        }
    }
    return false;
}

static bool parse_flags(int argc, char **argv, struct flags *flags)
{
    static const struct option known[] = {
        {"ring", required_argument, NULL, 'n'}, {"record", required_argument, NULL, 'r'},
        {"diff", required_argument, NULL, 'd'}, {"limit", required_argument, NULL, 'l'},
        {"bug", required_argument, NULL, 'b'},  {0},
    };
    for (int flag; (flag = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (flag == 'r') {
            flags->record = optarg;
        } else if (flag == 'd') {
            flags->reference = optarg;
        } else if (!(flag == 'n' && parse_number(optarg, &flags->ring_size)) &&
                   !(flag == 'l' && parse_number(optarg, &flags->limit)) &&
                   !(flag == 'b' && parse_bug(optarg, &flags->bug))) {
            return false;
        }
    }
    flags->program = argv[optind];
    return optind == argc - 1;
}

static bool start_trace(struct machine *m, const struct flags *flags, struct symtrail_error *error)
{
    if (flags->ring_size == 0 && !flags->record) {
        return true;
    }
    struct symtrail_trace_options options = {
        .size = sizeof options,
        .xlen = 32,
        .elf_paths = (const char *[]){flags->program, NULL},
        .output_path = flags->record,
        .ring_size = flags->ring_size,
    };
    m->trace = symtrail_trace_open(&options, error);
    return m->trace != NULL;
}

static bool start_difftest(struct machine *m, const char *reference, uint32_t image_size,
                           struct symtrail_error *error)
{
    if (!reference) {
        return true;
    }
    struct symtrail_difftest_options options = {
        .size = sizeof options,
        .reference = strcmp(reference, "model") == 0 ? NULL : reference,
        .registers = m->x,
        .pc = m->pc,
        .xlen = 32,
        .flags = SYMTRAIL_DIFFTEST_STORES,
    };
    m->difftest = symtrail_difftest_open(&options, error);
    symtrail_difftest_copy(m->difftest, RAM_BASE, m->ram, image_size);
    return m->difftest != NULL;
}

/* Says how the run ended, unless all is well, and returns our exit status. */
static int conclude(struct machine *m)
{
    fflush(stdout);
    if (m->state == RUNNING) {
        fprintf(stderr, "emulator: stopped after %" PRIu64 " instructions\n", m->time);
        return EXIT_SUCCESS;
    }
    if (m->state == HALTED && m->exit_code == 0) {
        return EXIT_SUCCESS;
    }

    if (m->state == HALTED) {
        snprintf(m->failure, sizeof m->failure, "the program ended with code %u", m->exit_code);
    }
    fputc('\n', stderr); /* the guest may have left a line open */
    if (m->trace) {
        symtrail_trace_report(m->trace, stderr, m->failure);
    } else {
        fprintf(stderr, "%s\n", m->failure);
    }
    return symtrail_difftest_failure(m->difftest) ? EXIT_DIFFERENT : EXIT_FAILURE;
}

static int complain(const struct symtrail_error *error)
{
    fprintf(stderr, "emulator: %s\n", error->message);
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    struct flags flags = {.ring_size = 16, .limit = UINT64_MAX};
    if (!parse_flags(argc, argv, &flags)) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }

    static uint8_t ram[RAM_SIZE];
    struct machine m = {.ram = ram, .alarm = UINT64_MAX, .bug = flags.bug};
    uint32_t image_size = load_program(&m, flags.program);
    if (image_size == 0) {
        return EXIT_FAILURE;
    }

    int status;
    struct symtrail_error error;
    if (start_trace(&m, &flags, &error) &&
        start_difftest(&m, flags.reference, image_size, &error)) {
        run(&m, flags.limit);
        status = conclude(&m);
    } else {
        status = complain(&error);
    }
    symtrail_difftest_close(m.difftest);
    return symtrail_trace_close(m.trace, &error) ? status : complain(&error);
}
