#include "tools/trace/blame/blame.h"

#include "base/scan.h"
#include "target/signals.h"
#include "tools/trace/blame/build_dir.h"
#include "tools/trace/blame/capture.h"

#define SANITIZER_SLOWDOWN 3

struct blame_session {
    struct st_blame *blame;
    struct st_buffer *details;
    struct st_error *err;
    struct st_build_dir dir;
    struct st_outcome misaligned; /* a sanitized run that ended at such an access */
};

struct st_slice st_sanitizer_report(const struct st_outcome *outcome)
{
    struct st_slice messages = st_buffer_slice(&outcome->messages);
    const char *found = st_find_text(messages, ": runtime error: ");
    found = found ? found : st_find_text(messages, "==ERROR: AddressSanitizer: ");
    if (!found || (outcome->ending == ST_EXITED && outcome->code == 0)) {
        return (struct st_slice){0};
    }
    while (found > messages.text && found[-1] != '\n') {
        found--;
    }
    st_scan_drop(&messages, (size_t)(found - messages.text));
    return messages;
}

static bool run(struct blame_session *session, enum st_blame_way way)
{
    struct st_outcome *outcome = &session->blame->runs[way];
    ST_AUTO_FREE st_words command = {0};
    bool is_emulator = way == ST_RUN_EMULATOR || way == ST_RUN_REFERENCE;
    bool is_sanitized = way == ST_RUN_SANITIZED || way == ST_RUN_LIBRARY_SANITIZED;
    st_build_dir_command(&session->dir, way, &command);
    struct st_capture capture = {
        .command = command.items,
        .input = is_emulator ? NULL : session->dir.input,
        .timeout_seconds =
            session->dir.options->timeout_seconds * (is_sanitized ? SANITIZER_SLOWDOWN : 1),
        .cancel_fd = session->dir.cancel_fd,
        .is_emulator = is_emulator,
    };
    bool ok = st_capture(&capture, outcome, session->err);
    if (ok && is_emulator && !st_unframe(outcome)) {
        st_put_bytes(session->details, outcome->output.bytes.items, outcome->output.bytes.count);
        st_put_bytes(session->details, outcome->messages.bytes.items,
                     outcome->messages.bytes.count);
        ok = st_fail(session->err,
                     "%s shows no sign that the test began: either it fails within the first few "
                     "instructions, or its command, --uart, --base or --march is wrong",
                     command.items[0]);
    }
    return ok;
}

static bool build(struct blame_session *session, enum st_blame_way way)
{
    return st_build_dir_build(&session->dir, way, session->details, session->err);
}

static void free_outcome(struct st_outcome *outcome)
{
    st_buffer_free(&outcome->output);
    st_buffer_free(&outcome->messages);
}

static bool are_alike(const struct st_blame *blame, enum st_blame_way one, enum st_blame_way other)
{
    const struct st_outcome *a = &blame->runs[one];
    const struct st_outcome *b = &blame->runs[other];
    return a->ending == b->ending && a->code == b->code &&
           st_slice_equal(st_buffer_slice(&a->output), st_buffer_slice(&b->output));
}

/* Each of these is false on a failure, and may give a verdict. */

/*
 * A test of instructions overflows, and misaligns accesses, on purpose. A compiler can be told to
 * give those the machine's meaning, so the test runs again with that.
 */
static bool run_sanitized(struct blame_session *session)
{
    struct st_build_dir *dir = &session->dir;
    struct st_outcome *outcome = &session->blame->runs[ST_RUN_SANITIZED];
    while (build(session, ST_RUN_SANITIZED) && run(session, ST_RUN_SANITIZED)) {
        struct st_slice report = st_sanitizer_report(outcome);
        report = st_scan_until(&report, '\n');
        bool overflows = st_find_text(report, "cannot be represented in type") ||
                         st_find_text(report, "left shift of negative value");
        if (overflows && !dir->wraps) {
            dir->wraps = session->blame->wraps = true;
            free_outcome(outcome);
        } else if (st_find_text(report, "misaligned address") && !dir->may_misalign) {
            dir->may_misalign = true;
            session->misaligned = *outcome;
        } else {
            return true;
        }
        *outcome = (struct st_outcome){0};
    }
    return false;
}

static bool check_test(struct blame_session *session)
{
    struct st_blame *blame = session->blame;
    if (!run_sanitized(session)) {
        return false;
    }
    if (st_sanitizer_report(&blame->runs[ST_RUN_SANITIZED]).length) {
        blame->verdict = ST_UNDEFINED_TEST;
        return true;
    }
    if (!build(session, ST_RUN_SYSTEM) || !run(session, ST_RUN_SYSTEM)) {
        return false;
    }

    const struct st_outcome *sanitized = &blame->runs[ST_RUN_SANITIZED];
    const struct st_outcome *system = &blame->runs[ST_RUN_SYSTEM];
    if (system->ending != ST_EXITED || system->code != 0) {
        blame->verdict = ST_FAILING_TEST;
    } else if (sanitized->ending == ST_TIMED_OUT) {
        return st_fail(session->err, "the test is too slow under the sanitizers; raise --timeout");
    } else if (st_find_text(st_buffer_slice(&sanitized->messages), "Sanitizer")) {
        st_put_bytes(session->details, sanitized->messages.bytes.items,
                     sanitized->messages.bytes.count);
        return st_fail(session->err,
                       "the sanitizers do not work here; try --cc 'cc -fno-sanitize=address'");
    } else if (!are_alike(blame, ST_RUN_SANITIZED, ST_RUN_SYSTEM)) {
        blame->verdict = ST_UNSTABLE_TEST;
    }
    return true;
}

/* The guest is built first: what the library lacks would natively come from libc, unnoticed. */
static bool check_library(struct blame_session *session)
{
    if (!build(session, ST_RUN_LIBRARY) || !build(session, ST_RUN_EMULATOR) ||
        !run(session, ST_RUN_LIBRARY)) {
        return false;
    }
    if (!are_alike(session->blame, ST_RUN_SYSTEM, ST_RUN_LIBRARY)) {
        session->blame->verdict = ST_FAULTY_LIBRARY;
    }
    return true;
}

static bool check_emulator(struct blame_session *session)
{
    struct st_blame *blame = session->blame;
    if (!run(session, ST_RUN_EMULATOR)) {
        return false;
    }
    if (are_alike(blame, ST_RUN_LIBRARY, ST_RUN_EMULATOR)) {
        return true;
    }

    /* A correct emulator may trap on a misaligned access. */
    if (session->dir.may_misalign) {
        struct st_outcome passing = blame->runs[ST_RUN_SANITIZED];
        blame->runs[ST_RUN_SANITIZED] = session->misaligned;
        session->misaligned = passing;
        blame->verdict = ST_UNDEFINED_TEST;
        return true;
    }

    /* The code itself may mean something else on the guest. */
    if (!build(session, ST_RUN_LIBRARY_SANITIZED) || !run(session, ST_RUN_LIBRARY_SANITIZED)) {
        return false;
    }
    if (st_sanitizer_report(&blame->runs[ST_RUN_LIBRARY_SANITIZED]).length) {
        blame->verdict = ST_UNDEFINED_LIBRARY;
    }
    if (session->dir.options->reference) {
        if (!run(session, ST_RUN_REFERENCE)) {
            return false;
        }
        if (are_alike(blame, ST_RUN_LIBRARY, ST_RUN_REFERENCE)) {
            blame->verdict = ST_FAULTY_EMULATOR;
        } else if (blame->verdict == ST_NO_FAULT) {
            blame->verdict = ST_UNPORTABLE;
        }
    }
    if (blame->verdict == ST_NO_FAULT) {
        bool words_differ = session->dir.is_guest_64 != session->dir.is_host_64;
        blame->verdict = words_differ ? ST_EMULATOR_OR_WORD_SIZE : ST_FAULTY_EMULATOR;
    }
    return true;
}

bool st_blame_run(const struct st_blame_options *options, struct st_blame *blame,
                  struct st_buffer *details, struct st_error *err)
{
    /* A signal waits until the programs and the folder are gone, and then takes its course. */
    sigset_t signals;
    st_ending_signals(&signals);
    *blame = (struct st_blame){0};
    int cancel_fd = st_catch_signals(&signals, err);
    if (cancel_fd < 0) {
        return false;
    }

    struct blame_session session = {.blame = blame, .details = details, .err = err};
    bool ok = st_build_dir_open(&session.dir, options, cancel_fd, err) && check_test(&session) &&
              (blame->verdict != ST_NO_FAULT || check_library(&session)) &&
              (blame->verdict != ST_NO_FAULT || check_emulator(&session));
    st_build_dir_close(&session.dir);
    free_outcome(&session.misaligned);
    st_release_signals(&signals, cancel_fd);
    return ok;
}

void st_blame_free(struct st_blame *blame)
{
    for (size_t i = 0; i < ST_RUN_COUNT; i++) {
        free_outcome(&blame->runs[i]);
    }
}
