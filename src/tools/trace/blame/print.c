/* A verdict and its details, for people and as JSON. */
#include "base/scan.h"
#include "io/json.h"
#include "tools/trace/blame/blame.h"

#define QUOTED_LINES 24
#define REPORT_LINES 6
#define CONTEXT_BYTES 60 /* on each side of the first byte that differs */

static const struct {
    const char *key;
    const char *label;
} ways[] = {
    [ST_RUN_SANITIZED] = {"sanitized", "native, sanitizers"},
    [ST_RUN_SYSTEM] = {"system", "native, system libc"},
    [ST_RUN_LIBRARY] = {"library", "native, your library"},
    [ST_RUN_EMULATOR] = {"emulator", "emulator, your library"},
    [ST_RUN_LIBRARY_SANITIZED] = {"library_sanitized", "your library, UBSan"},
    [ST_RUN_REFERENCE] = {"reference", "reference emulator"},
};

/* What shows it is the run `wrong`, against the run `right` if that is another. */
static const struct {
    const char *key;
    enum st_blame_way right;
    enum st_blame_way wrong;
    const char *text;
} verdicts[] = {
    [ST_NO_FAULT] =
        {"none", ST_RUN_SYSTEM, ST_RUN_SYSTEM,
         "No layer is at fault: the test passes in all three ways, with the same output."},
    [ST_UNDEFINED_TEST] =
        {"undefined", ST_RUN_SANITIZED, ST_RUN_SANITIZED,
         "The test has undefined behaviour, so it cannot judge the other layers."},
    [ST_FAILING_TEST] = {"test", ST_RUN_SYSTEM, ST_RUN_SYSTEM,
                         "The test is at fault: it fails natively with the system's libc."},
    [ST_UNSTABLE_TEST] = {"test", ST_RUN_SANITIZED, ST_RUN_SYSTEM,
                          "The test is at fault: two native runs with the system's libc differ."},
    [ST_FAULTY_LIBRARY] = {"library", ST_RUN_SYSTEM, ST_RUN_LIBRARY,
                           "The library is at fault: the test goes wrong with it, natively."},
    [ST_UNDEFINED_LIBRARY] = {"library", ST_RUN_LIBRARY_SANITIZED, ST_RUN_LIBRARY_SANITIZED,
                              "The library is at fault: it has undefined behaviour, and the test "
                              "goes wrong on the emulator."},
    [ST_EMULATOR_OR_WORD_SIZE] =
        {"emulator", ST_RUN_LIBRARY, ST_RUN_EMULATOR,
         "The emulator is at fault, or else the code depends on the size of long or of a "
         "pointer, which is not the host's. --reference rules it out."},
    [ST_UNPORTABLE] = {"unportable", ST_RUN_LIBRARY, ST_RUN_REFERENCE,
                       "The test or the library is not portable: it goes wrong on the reference "
                       "emulator too."},
    [ST_FAULTY_EMULATOR] = {"emulator", ST_RUN_LIBRARY, ST_RUN_EMULATOR,
                            "The emulator is at fault: the test goes wrong there alone."},
};

static const char *const ending_keys[] = {
    [ST_EXITED] = "exit",   [ST_SIGNALLED] = "signal",      [ST_TIMED_OUT] = "timeout",
    [ST_FLOODED] = "flood", [ST_UNFINISHED] = "unfinished",
};

struct output_mismatch {
    size_t line; /* from 1; 0 if the outputs are the same */
    size_t column;
    struct st_slice texts[2]; /* of that line, near the place; no text if the output has ended */
};

static struct output_mismatch find_mismatch(const struct st_blame *blame)
{
    struct st_slice outputs[] = {
        st_buffer_slice(&blame->runs[verdicts[blame->verdict].right].output),
        st_buffer_slice(&blame->runs[verdicts[blame->verdict].wrong].output),
    };
    if (st_slice_equal(outputs[0], outputs[1])) {
        return (struct output_mismatch){0};
    }

    struct output_mismatch found = {.line = 1};
    size_t common = st_min(outputs[0].length, outputs[1].length);
    size_t start = 0;
    size_t at = 0;
    for (; at < common && outputs[0].text[at] == outputs[1].text[at]; at++) {
        if (outputs[0].text[at] == '\n') {
            found.line++;
            start = at + 1;
        }
    }
    found.column = at - start + 1;
    start = at - st_min(at - start, CONTEXT_BYTES);
    for (size_t i = 0; i < 2; i++) {
        if (start < outputs[i].length) {
            struct st_slice rest = {outputs[i].text + start,
                                    st_min(outputs[i].length, at + CONTEXT_BYTES) - start};
            found.texts[i] = st_scan_until(&rest, '\n');
        }
    }
    return found;
}

void st_put_quoted_lines(struct st_buffer *out, struct st_slice text, size_t most)
{
    for (size_t count = 0; text.length && count < most; count++) {
        struct st_slice line = st_scan_until(&text, '\n');
        line.length = st_min(line.length, 4 * ST_KIB);
        st_put(out, "  | ");
        while (line.length) {
            const char *escape = memchr(line.text + 1, '\033', line.length - 1);
            size_t length = escape ? (size_t)(escape - line.text) : line.length;
            if (!st_scan_colour(&line)) {
                st_put_printable(out, (struct st_slice){line.text, length});
                st_scan_drop(&line, length);
            }
        }
        st_put_char(out, '\n');
    }
}

static struct st_slice last_lines(struct st_slice text, size_t count)
{
    size_t start = text.length - (text.length > 0);
    while (start > 0 && (text.text[start - 1] != '\n' || --count > 0)) {
        start--;
    }
    return start ? (struct st_slice){text.text + start, text.length - start} : text;
}

static void put_ending(struct st_buffer *out, const struct st_outcome *run)
{
    switch (run->ending) {
    case ST_EXITED:
        st_put_format(out, "exit status %d", run->code);
        break;
    case ST_SIGNALLED:
        st_put_format(out, "signal %d (%s)", run->code, strsignal(run->code));
        break;
    case ST_TIMED_OUT:
        st_put(out, "still running at the time limit");
        break;
    case ST_FLOODED:
        st_put(out, "stopped for printing too much");
        break;
    default:
        st_put_format(out, "stopped with status %d before the test ended", run->code);
    }
}

static void put_mismatch(struct st_buffer *out, const struct st_blame *blame)
{
    struct output_mismatch mismatch = find_mismatch(blame);
    if (!mismatch.line) {
        return;
    }
    st_put_format(out, "\nThe output first differs in line %zu, column %zu:\n", mismatch.line,
                  mismatch.column);
    for (size_t i = 0; i < 2; i++) {
        enum st_blame_way way = i ? verdicts[blame->verdict].wrong : verdicts[blame->verdict].right;
        st_put_format(out, "  %-24s", ways[way].label);
        if (mismatch.texts[i].text) {
            st_put_char(out, '"');
            st_put_printable(out, mismatch.texts[i]);
            st_put(out, "\"\n");
        } else {
            st_put(out, "(no more output)\n");
        }
    }
}

static void put_details(struct st_buffer *out, const struct st_blame *blame)
{
    const struct st_outcome *wrong = &blame->runs[verdicts[blame->verdict].wrong];
    if (blame->verdict == ST_UNDEFINED_TEST || blame->verdict == ST_UNDEFINED_LIBRARY) {
        st_put_char(out, '\n');
        st_put_quoted_lines(out, st_sanitizer_report(wrong), REPORT_LINES);
        return;
    }
    put_mismatch(out, blame);
    if (blame->verdict == ST_FAILING_TEST && wrong->output.bytes.count) {
        st_put(out, "\nIts output ends with:\n");
        st_put_quoted_lines(out, last_lines(st_buffer_slice(&wrong->output), REPORT_LINES),
                            REPORT_LINES);
    }
    if (wrong->messages.bytes.count &&
        (wrong->ending != ST_EXITED || blame->verdict == ST_FAILING_TEST)) {
        st_put(out, "\nIts last messages:\n");
        st_put_quoted_lines(out, last_lines(st_buffer_slice(&wrong->messages), QUOTED_LINES),
                            QUOTED_LINES);
    }
    if (wrong->ending == ST_TIMED_OUT) {
        st_put(out, "\nIf it is only slow, raise --timeout.\n");
    }
}

void st_put_blame_text(struct st_buffer *out, const struct st_blame *blame)
{
    st_put_format(out, "%s\n\n", verdicts[blame->verdict].text);
    for (size_t way = 0; way < ST_RUN_COUNT; way++) {
        const struct st_outcome *run = &blame->runs[way];
        if (run->ending != ST_NOT_RUN) {
            st_put_format(out, "  %-24s", ways[way].label);
            put_ending(out, run);
            st_put_format(out, ", %zu byte%s of output\n", run->output.bytes.count,
                          st_plural(run->output.bytes.count));
        }
    }
    if (blame->wraps) {
        st_put(out, "\nThe test overflows a signed integer, so each run was built with -fwrapv.\n");
    }
    if (blame->verdict != ST_NO_FAULT) {
        put_details(out, blame);
    }
}

void st_put_blame_json(struct st_buffer *out, const struct st_blame *blame)
{
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    st_json_string(&json, "verdict", verdicts[blame->verdict].key);
    st_json_string(&json, "reason", verdicts[blame->verdict].text);
    st_json_array(&json, "runs");
    for (size_t way = 0; way < ST_RUN_COUNT; way++) {
        const struct st_outcome *run = &blame->runs[way];
        if (run->ending != ST_NOT_RUN) {
            st_json_object(&json, NULL);
            st_json_string(&json, "name", ways[way].key);
            st_json_string(&json, "ending", ending_keys[run->ending]);
            st_json_signed(&json, "code", run->code);
            st_json_end_object(&json);
        }
    }
    st_json_end_array(&json);

    struct output_mismatch mismatch = find_mismatch(blame);
    if (mismatch.line) {
        st_json_number(&json, "line", mismatch.line);
        st_json_number(&json, "column", mismatch.column);
        st_json_slice(&json, "expected", mismatch.texts[0]);
        st_json_slice(&json, "actual", mismatch.texts[1]);
    }
    if (blame->verdict == ST_UNDEFINED_TEST || blame->verdict == ST_UNDEFINED_LIBRARY) {
        struct st_slice report = st_sanitizer_report(&blame->runs[verdicts[blame->verdict].wrong]);
        st_json_slice(&json, "sanitizer", st_scan_until(&report, '\n'));
    }
    st_json_end_object(&json);
    st_json_end_line(&json);
}
