/* For LD_PRELOAD: ioctl as before Linux 6.11, whose maps files take none. */
#include <errno.h>

int ioctl(int fd, unsigned long request, ...)
{
    errno = ENOTTY;
    return -1;
}
