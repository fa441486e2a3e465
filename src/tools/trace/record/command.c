#include "tools/trace/record/command.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/must.h"
#include "base/scan.h"
#include "io/byte_source.h"
#include "target/child.h"
#include "tools/trace/record/protocol.h"

#define CROSS_LIBRARIES "/usr/riscv64-linux-gnu" /* where Debian's cross compiler has them */

static void add_all(struct st_qemu_command *command, const char *const *words)
{
    for (; words && *words; words++) {
        st_vec_add(&command->words, *words);
    }
}

/* Semihosting is how picolibc and newlib print, exit and get their arguments on a bare machine. */
static void add_semihosting(struct st_qemu_command *command, const char *const *arguments)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer value = {0};
    st_put(&value, "enable=on,target=native,chardev=console");
    for (; *arguments; arguments++) {
        st_put(&value, ",arg=");
        for (const char *at = *arguments; *at; at++) {
            st_put_repeated(&value, *at, *at == ',' ? 2 : 1);
        }
    }
    st_must(!value.failed);
    const char *text = st_arena_string(&command->arena, st_buffer_slice(&value));
    add_all(command, (const char *[]){"-semihosting-config", text, NULL});
}

static void add_machine(struct st_qemu_command *command, const struct st_record_options *options,
                        const struct st_guest_program *guest)
{
    /* OpenSBI starts a kernel at the next large page, whose size goes by the machine's width. */
    uint64_t kernel_start = ST_GUEST_RAM + (guest->xlen == 32 ? 4 : 2) * ST_MIB;
    bool needs_firmware = guest->entry == kernel_start && guest->load_addr > ST_GUEST_RAM;
    unsigned harts = options->harts ? options->harts : 1;
    add_all(command, (const char *[]){"-M", guest->has_tohost ? "spike" : "virt", "-bios",
                                      needs_firmware ? "default" : "none", NULL});
    add_all(command, (const char *[]){"-display", "none", "-monitor", "none", "-chardev",
                                      "stdio,id=console,mux=on", "-serial", "chardev:console",
                                      "-no-reboot", "-kernel", options->command[0], "-smp", NULL});
    st_vec_add(&command->words, st_arena_format(&command->arena, "%u", harts));
    add_semihosting(command, options->command + 1);

    /* Without firmware, the reset code goes to the start of memory and ignores the entry. */
    for (unsigned hart = 0; hart < harts && !needs_firmware && guest->entry > ST_GUEST_RAM &&
                            guest->entry <= UINT32_MAX;
         hart++) {
        const char *loader = st_arena_format(&command->arena, "loader,addr=%#" PRIx64 ",cpu-num=%u",
                                             guest->entry, hart);
        add_all(command, (const char *[]){"-device", loader, NULL});
    }
}

void st_qemu_command_make(struct st_qemu_command *command, const struct st_record_options *options,
                          const struct st_guest_program *guest)
{
    *command = (struct st_qemu_command){0};
    st_arena_init(&command->arena);
    const char *qemu = options->qemu
                           ?: st_arena_format(&command->arena, "qemu-%sriscv%u",
                                              guest->is_bare ? "system-" : "", guest->xlen);
    const char *plugin = st_arena_format(&command->arena, "/proc/self/fd/%d", ST_QEMU_PLUGIN_FD);
    add_all(command, (const char *[]){qemu, "-plugin", plugin, NULL});

    if (guest->is_bare) {
        add_machine(command, options, guest);
    } else if (guest->is_dynamic && !getenv("QEMU_LD_PREFIX") &&
               access(CROSS_LIBRARIES, F_OK) == 0) {
        add_all(command, (const char *[]){"-L", CROSS_LIBRARIES, NULL});
    }
    add_all(command, options->qemu_arguments);
    if (!guest->is_bare) {
        st_vec_add(&command->words, "--");
        add_all(command, options->command);
    }
    st_vec_add(&command->words, NULL);
}

void st_qemu_command_free(struct st_qemu_command *command)
{
    st_arena_free(&command->arena);
    st_vec_free(&command->words);
}

static uint32_t parse_release(const char *banner)
{
    const char *found = strstr(banner, " version ");
    struct st_slice in = st_slice_of(found ? found + strlen(" version ") : "");
    uint64_t parts[3] = {0};
    for (size_t i = 0; i < ST_COUNT(parts) && st_scan_decimal(&in, &parts[i]); i++) {
        st_scan_literal(&in, ".");
    }
    return (uint32_t)ST_QEMU_RELEASE(parts[0], parts[1], parts[2]);
}

uint32_t st_qemu_release(const struct st_qemu_command *command)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return 0;
    }
    struct st_error ignored;
    const char *words[] = {command->words.items[0], "--version", NULL};
    pid_t qemu = st_child_start(words, (int[]){-1, ends[1], -1}, 3, &ignored);
    close(ends[1]);

    char banner[256] = {0};
    for (size_t size = 0, got = 1; got > 0 && !strchr(banner, '\n'); size += got) {
        if (!st_read_some(ends[0], banner + size, sizeof banner - 1 - size, &got, &ignored)) {
            break;
        }
    }
    close(ends[0]);
    if (qemu > 0) {
        st_child_finish(qemu);
    }
    return parse_release(banner);
}
