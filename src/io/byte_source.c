#include "io/byte_source.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_PIPE ST_MIB

static int ending_fd = -1;
static atomic_size_t read_since_ending; /* bounded, as the writer may go on */

void st_end_streams_on(int fd)
{
    ending_fd = fd;
}

bool st_wait_for_input(int fd, int timeout_ms)
{
    struct pollfd waits[] = {{.fd = fd, .events = POLLIN}, {.fd = ending_fd, .events = POLLIN}};
    return poll(waits, ST_COUNT(waits), timeout_ms) > 0;
}

static bool wait_for_bytes(int fd, bool *is_ending)
{
    struct pollfd waits[] = {{.fd = fd, .events = POLLIN}, {.fd = ending_fd, .events = POLLIN}};
    (void)TEMP_FAILURE_RETRY(poll(waits, ST_COUNT(waits), -1));
    struct stat status;
    *is_ending = waits[1].revents && fstat(fd, &status) == 0 && !S_ISREG(status.st_mode);
    return !*is_ending || (waits[0].revents && read_since_ending < LARGEST_PIPE);
}

bool st_read_some(int fd, void *to, size_t size, size_t *produced, struct st_error *err)
{
    bool is_ending = false;
    for (bool must_wait = ending_fd >= 0;; must_wait = true) {
        ssize_t got = !must_wait || wait_for_bytes(fd, &is_ending) ? read(fd, to, size) : 0;
        if (got >= 0) {
            *produced = (size_t)got;
            read_since_ending += is_ending ? *produced : 0;
            return true;
        }
        if (errno != EAGAIN && errno != EINTR) {
            return st_fail_errno(err, "cannot read");
        }
    }
}
