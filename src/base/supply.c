#include "base/supply.h"

#include <poll.h>
#include <unistd.h>

bool st_read_some(int fd, void *to, size_t size, size_t *produced, struct st_error *err)
{
    ssize_t got;
    while ((got = read(fd, to, size)) < 0) {
        if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
        } else if (errno != EINTR) {
            return st_fail_errno(err, "cannot read");
        }
    }
    *produced = (size_t)got;
    return true;
}
