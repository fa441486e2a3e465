/* Targets whose input is lines of text. */
#include <fcntl.h>
#include <unistd.h>

#include "cli/options/response_files.h"
#include "demangle/demangle.h"
#include "io/address_list.h"
#include "io/lines.h"
#include "print/normalized.h"
#include "procfs/maps.h"
#include "symbolize/jit.h"
#include "target.h"
#include "tools/compat/llvm/request.h"

#define SAMPLES 32

/* What `symbolize` and the drop-in commands read from standard input and from @FILE. */
void fuzz_requests(const struct fuzz_input *input)
{
    struct st_error err;
    struct st_lines lines;
    struct st_slice line;
    struct st_buffer room = {0};
    st_u64s addresses = {0};
    lseek(STDIN_FILENO, 0, SEEK_SET);
    st_lines_init(&lines, STDIN_FILENO);
    while (st_lines_next(&lines, true, &line, &err) == ST_LINE) {
        struct st_llvm_request request;
        struct st_normalized_record record;
        struct st_llvm_syntax syntax = {lines.number & 1, lines.number & 2};
        st_parse_address_line(line, &addresses, &err);
        st_llvm_parse_request(line, syntax, &request, &err);
        if (!st_is_normalized_filler(line)) {
            st_parse_normalized(line, &room, &record, &err);
        }
    }
    st_lines_free(&lines);
    st_buffer_free(&room);
    st_vec_free(&addresses);

    struct st_arguments arguments = {0};
    char *words[] = {"addr2line", "@/proc/self/fd/0", NULL};
    st_arguments_expand(&arguments, input->bytes.text, 2, words, &err);
    st_arguments_free(&arguments);
}

/* The same, and then answered. */
void fuzz_answers(const struct fuzz_input *input)
{
    static const char *const commands[][3] = {
        {"symbolize", "--exe=program", "--format=json"},
        {"symbolize", "--normalized", "--sysroot=empty"},
        {"addr2line", "--exe=program", "-afipC"},
        {"llvm-symbolizer", "--obj=program", "--verbose"},
        {"llvm-symbolizer", "--obj=program", "--output-style=JSON"},
        {"llvm-addr2line", "--obj=program", "-afip"},
        {"llvm-symbolizer", "--filter-markup", "--no-debuginfod"},
    };
    const char *const *words = commands[input->choice % ST_COUNT(commands)];
    fuzz_command(words[0], words[1], words[2], NULL);
}

static void look_up_near(struct symtrail_source *source, const struct fuzz_input *input)
{
    uint64_t addresses[SAMPLES];
    struct symtrail_result results[SAMPLES];
    for (size_t i = 0; i < SAMPLES; i++) {
        const char *line = strchr(input->bytes.text + input->bytes.length * i / SAMPLES, '\n');
        addresses[i] = strtoull(line ? line : input->bytes.text, NULL, 16) + i % 2;
    }
    if (source) {
        symtrail_lookup(source, addresses, SAMPLES, 0, results);
        symtrail_find_symbol(source, "main", addresses, NULL);
    }
    symtrail_close(source);
}

/* kallsyms, /proc/PID/maps, and a JIT compiler's perf map, as this process's own. */
void fuzz_kernel_lists(const struct fuzz_input *input)
{
    struct st_error err;
    st_mappings mappings = {0};
    st_parse_mappings(input->bytes, &mappings, &err);
    st_vec_free(&mappings);

    struct symtrail_options options = {.size = sizeof options, .jobs = 1};
    struct symtrail *symbolizer = symtrail_new(&options, NULL);
    struct symtrail_kernel_options kernel = {.size = sizeof kernel, .kallsyms = input->path};
    look_up_near(symtrail_open_kernel(symbolizer, &kernel, NULL), input);

    struct st_procfs process;
    struct st_jit jit;
    struct st_warner silent = {0};
    if (st_procfs_open(&process, getpid(), &err) && st_jit_init(&jit, &process, &silent)) {
        int fd = open(jit.map.path->chars, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd >= 0 && st_write_all(fd, input->bytes.text, input->bytes.length, &err)) {
            st_jit_refresh(&jit);
            st_jit_name(&jit, strtoull(input->bytes.text, NULL, 16), &(struct symtrail_result){0});
        }
        unlink(jit.map.path->chars);
        close(fd);
        st_jit_free(&jit);
    }
    st_procfs_close(&process);
    symtrail_free(symbolizer);
}

/* The demangler is libiberty's, but the limits on its time and depth are ours. */
void fuzz_names(const struct fuzz_input *input)
{
    struct st_demangling how = st_demangling_default();
    struct st_buffer out = {0};
    st_demangle(&how, st_slice_of(input->bytes.text), &out);
    st_buffer_free(&out);
}
