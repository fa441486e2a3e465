#include "tools/trace/blame/capture.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/scan.h"
#include "io/overwrite.h"
#include "target/child.h"

#define CHUNK (64 * ST_KIB)

enum {
    WAIT_OUTPUT,
    WAIT_MESSAGES,
    WAIT_END,
    WAIT_CANCEL,
    WAIT_COUNT,
};

static bool open_terminal(int ends[2])
{
    char name[64];
    struct termios modes;
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    bool ok = ends[0] >= 0 && unlockpt(ends[0]) == 0 && ptsname_r(ends[0], name, sizeof name) == 0;
    ends[1] = ok ? open(name, O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
    if (ends[1] >= 0 && tcgetattr(ends[1], &modes) == 0) {
        cfmakeraw(&modes);
        if (tcsetattr(ends[1], TCSANOW, &modes) == 0) {
            return true;
        }
    }
    close(ends[0]);
    close(ends[1]);
    ends[0] = ends[1] = -1;
    return false;
}

/* Reads what is ready. True if the buffer now has a whole end mark. */
static bool take_bytes(struct pollfd *wait, struct st_buffer *into)
{
    char *room = wait->revents ? st_buffer_room(into, CHUNK) : NULL;
    ssize_t count = room ? TEMP_FAILURE_RETRY(read(wait->fd, room, CHUNK)) : 0;
    if (count <= 0) {
        wait->fd = wait->revents ? -1 : wait->fd;
        return false;
    }
    const char *from = room - st_min(into->bytes.count, ST_END_MARK_SIZE);
    const char *end = room + count;
    st_buffer_keep(into, end);
    const char *mark = st_find_text((struct st_slice){from, (size_t)(end - from)}, ST_END_MARK);
    return mark && (size_t)(end - mark) >= ST_END_MARK_SIZE;
}

/* Returns ST_NOT_RUN if it is cancelled, and ST_SIGNALLED if the program's status tells the rest.
 */
static enum st_ending watch(const struct st_capture *capture, struct pollfd *waits,
                            struct st_outcome *outcome)
{
    uint64_t deadline = st_clock_ns(CLOCK_MONOTONIC) + capture->timeout_seconds * ST_NS_PER_SECOND;
    for (uint64_t now; (now = st_clock_ns(CLOCK_MONOTONIC)) < deadline;) {
        if (poll(waits, WAIT_COUNT, (int)((deadline - now) / ST_NS_PER_MS + 1)) <= 0) {
            continue;
        }
        if (waits[WAIT_CANCEL].revents) {
            return ST_NOT_RUN;
        }
        bool has_mark = take_bytes(&waits[WAIT_OUTPUT], &outcome->output);
        has_mark |= take_bytes(&waits[WAIT_MESSAGES], &outcome->messages);
        if (has_mark && capture->is_emulator) {
            return ST_EXITED;
        }
        if (st_max(outcome->output.bytes.count, outcome->messages.bytes.count) >
            ST_BLAME_MAX_OUTPUT) {
            return ST_FLOODED;
        }
        /* It may have printed and ended between poll's looks at the two. */
        if (waits[WAIT_END].revents && poll(waits, WAIT_END, 0) == 0) {
            return ST_SIGNALLED;
        }
    }
    return ST_TIMED_OUT;
}

static bool follow(const struct st_capture *capture, pid_t child, int output, int messages,
                   struct st_outcome *outcome, struct st_error *err)
{
    int end = st_child_end_fd(child);
    bool ok = end >= 0 || st_fail_errno(err, "watching %s", capture->command[0]);
    if (ok) {
        struct pollfd waits[WAIT_COUNT] = {
            {output, POLLIN}, {messages, POLLIN}, {end, POLLIN}, {capture->cancel_fd, POLLIN}};
        outcome->ending = watch(capture, waits, outcome);
        ok = outcome->ending != ST_NOT_RUN || st_fail_as(err, EINTR, "interrupted");
        close(end);
    }

    int status = st_child_finish(child);
    if (outcome->ending == ST_SIGNALLED) {
        outcome->ending = WIFEXITED(status) ? ST_EXITED : ST_SIGNALLED;
        outcome->code = WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status);
    }
    return ok && (!(outcome->output.failed || outcome->messages.failed) || st_fail_memory(err));
}

bool st_capture(const struct st_capture *capture, struct st_outcome *outcome, struct st_error *err)
{
    int output[2] = {-1, -1};
    int messages[2] = {-1, -1};
    int input = capture->input ? st_open_input(capture->input) : -1;
    bool ok = (input >= 0 || !capture->input) &&
              ((capture->is_emulator && open_terminal(output)) || pipe2(output, O_CLOEXEC) == 0) &&
              pipe2(messages, O_CLOEXEC) == 0;
    ok = ok || st_fail_errno(err, "cannot run %s", capture->command[0]);

    int fds[] = {input, output[1], messages[1]};
    pid_t child = ok ? st_child_start(capture->command, fds, ST_COUNT(fds), err) : -1;
    for (size_t i = 0; i < ST_COUNT(fds); i++) {
        close(fds[i]);
    }
    ok = child > 0 && follow(capture, child, output[0], messages[0], outcome, err);
    close(output[0]);
    close(messages[0]);
    return ok;
}

bool st_unframe(struct st_outcome *outcome)
{
    if (st_find_text(st_buffer_slice(&outcome->messages), ST_BEGIN_MARK)) { /* as NEMU has it */
        struct st_buffer other = outcome->output;
        outcome->output = outcome->messages;
        outcome->messages = other;
    }
    struct st_slice text = st_buffer_slice(&outcome->output);
    const char *begin = st_find_text(text, ST_BEGIN_MARK);
    if (!begin) {
        return false;
    }
    st_scan_drop(&text, (size_t)(begin - text.text) + strlen(ST_BEGIN_MARK));

    const char *end = st_find_text(text, ST_END_MARK);
    struct st_slice digits = {0};
    if (end && (size_t)(text.text + text.length - end) >= ST_END_MARK_SIZE) {
        digits = (struct st_slice){end + strlen(ST_END_MARK), 2};
        text.length = (size_t)(end - text.text);
    }
    uint64_t status;
    if (digits.length && st_scan_hex(&digits, &status) && digits.length == 0) {
        outcome->ending = ST_EXITED;
        outcome->code = (int)status;
    } else if (outcome->ending == ST_EXITED) {
        outcome->ending = ST_UNFINISHED;
    }
    memmove(outcome->output.bytes.items, text.text, text.length);
    outcome->output.bytes.count = text.length;
    return true;
}
