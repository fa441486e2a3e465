#include "tools/crash/asys/analyze.h"

#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "base/parallel.h"
#include "base/scan.h"
#include "io/lines.h"
#include "tools/crash/asys/core.h"
#include "tools/crash/asys/folder.h"
#include "tools/crash/asys/layouts.h"

#define MAX_TEXT_SIZE (64 * ST_MIB)
#define RESULT_MODE 0640
#define CORE_RESULT_MODE 0600 /* it can hold registers */

const char *const st_analyze_mode_names[ST_ANALYZE_MODES] = {"coretrace", "stackcore", "coredump"};

struct analyze_run {
    const struct st_analyze_request *request;
    struct st_libraries libraries;
    struct st_path folder;
    struct st_inputs inputs;
    size_t name_at;
    struct st_hints hints;
    atomic_size_t taken;
    atomic_size_t failed;
};

/* One thread's working memory. */
struct analyze_worker {
    struct analyze_run *run;
    struct st_buffer content;
    struct st_buffer result;
};

static bool read_content(int fd, struct st_buffer *content, struct st_error *err)
{
    struct st_lines lines;
    struct st_slice line;
    enum st_line_status status;
    st_lines_init(&lines, fd);
    st_buffer_clear(content);
    while ((status = st_lines_next_plain(&lines, &line, err)) == ST_LINE &&
           content->bytes.count <= MAX_TEXT_SIZE) {
        st_put_bytes(content, line.text, line.length);
        st_put_char(content, '\n');
    }
    st_lines_free(&lines);

    if (status == ST_LINE) {
        return st_fail_as(err, EFBIG, "larger than the limit of %zu MiB", MAX_TEXT_SIZE / ST_MIB);
    }
    if (status == ST_LINE_TOO_LONG) {
        return st_fail_in(err, "line %" PRIu64, lines.number);
    }
    st_must(!content->failed);
    return status == ST_LINE_END && (content->bytes.count > 0 || st_fail(err, "the file is empty"));
}

/* As with asys, a file that fails is in the results all the same, unchanged. */
static void copy_raw(const struct analyze_run *run, const struct st_input *input)
{
    st_bytes raw = {0};
    struct st_error ignored;
    if (st_read_whole(input->path, MAX_TEXT_SIZE, &raw, &ignored)) {
        st_asys_write(run->folder.text, input->path + run->name_at,
                      (struct st_slice){(char *)raw.items, raw.count}, RESULT_MODE, &ignored);
    }
    st_vec_free(&raw);
}

static bool analyze_text(struct analyze_worker *worker, const struct st_input *input,
                         struct st_error *err)
{
    struct analyze_run *run = worker->run;
    int fd = st_input_open(input, err);
    if (fd < 0) {
        return st_fail_in(err, "%s", input->path);
    }
    st_buffer_clear(&worker->result);
    bool ok = read_content(fd, &worker->content, err) &&
              st_asys_rewrite(run->request, &run->libraries, &run->hints,
                              st_buffer_slice(&worker->content), &worker->result, err);
    bool can_be_copied = lseek(fd, 0, SEEK_SET) == 0;
    close(fd);
    if (ok) {
        return st_asys_write(run->folder.text, input->path + run->name_at,
                             st_buffer_slice(&worker->result), RESULT_MODE, err);
    }

    if (can_be_copied) {
        copy_raw(run, input);
    }
    return st_fail_in(err, "%s", input->path);
}

static void work(void *context)
{
    struct analyze_run *run = context;
    struct analyze_worker worker = {.run = run};
    for (size_t index; (index = run->taken++) < run->inputs.list.count;) {
        struct st_error err;
        if (!analyze_text(&worker, &run->inputs.list.items[index], &err)) {
            st_warn(&run->request->complaints, "%s", err.message);
            run->failed++;
        }
    }
    st_buffer_free(&worker.content);
    st_buffer_free(&worker.result);
}

static bool analyze_texts(struct symtrail *symbolizer, struct analyze_run *run,
                          struct st_analyze_outcome *outcome, struct st_error *err)
{
    st_inputs_init(&run->inputs);
    st_hints_init(&run->hints, &symbolizer->settings.warner);
    bool ok = st_libraries_init(&run->libraries, symbolizer, NULL, err) &&
              st_asys_list_inputs(run->request, &run->inputs, &run->name_at, err) &&
              st_asys_make_folder(run->request, &run->folder, err);
    if (ok) {
        st_run_parallel((unsigned)st_min(symbolizer->settings.jobs, run->inputs.list.count), work,
                        run);
        outcome->done = run->inputs.list.count - run->failed;
        outcome->failed = run->failed;
    }
    st_inputs_free(&run->inputs);
    st_libraries_free(&run->libraries);
    st_hints_free(&run->hints);
    return ok;
}

static bool analyze_core(struct symtrail *symbolizer, struct analyze_run *run,
                         struct st_analyze_outcome *outcome, struct st_error *err)
{
    struct st_buffer result = {0};
    uint64_t pid = 0;
    bool ok = st_asys_write_core(symbolizer, run->request, &result, &pid, err) &&
              st_asys_make_folder(run->request, &run->folder, err);
    if (ok) {
        struct st_path name;
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        st_path_format(&name, "stackcore_%s_%" PRIu64 "_%lld%03ld.txt",
                       st_base_name(st_slice_of(run->request->exe)).text, pid,
                       (long long)now.tv_sec, now.tv_nsec / 1000000);
        ok = st_asys_write(run->folder.text, name.text, st_buffer_slice(&result), CORE_RESULT_MODE,
                           err);
        outcome->done = ok;
    }
    st_buffer_free(&result);
    return ok;
}

bool st_analyze(struct symtrail *symbolizer, const struct st_analyze_request *request,
                struct st_analyze_outcome *outcome, struct st_error *err)
{
    struct analyze_run run = {.request = request};
    *outcome = (struct st_analyze_outcome){0};
    if (request->mode == ST_ANALYZE_COREDUMP ? !analyze_core(symbolizer, &run, outcome, err)
                                             : !analyze_texts(symbolizer, &run, outcome, err)) {
        return false;
    }
    outcome->folder = st_must(strdup(run.folder.text));
    return true;
}
