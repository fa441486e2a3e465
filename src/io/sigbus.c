#include "io/sigbus.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_MAPPINGS 4096

/* A fixed table, since the handler may neither lock nor follow pointers that are being freed. */
static struct protected_mapping {
    _Atomic(uint8_t *) start;
    _Atomic size_t size;
} mappings[MAX_MAPPINGS];

static struct sigaction previous;
static size_t page_size;
static bool installed;

static bool replace_with_zeros(const uint8_t *fault)
{
    for (size_t i = 0; i < MAX_MAPPINGS; i++) {
        uint8_t *start = mappings[i].start;
        size_t size = mappings[i].size;
        size_t offset = (uintptr_t)fault - (uintptr_t)start;
        if (start && offset < size) {
            offset -= offset % page_size;
            int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
            return mmap(start + offset, size - offset, PROT_READ, flags, -1, 0) != MAP_FAILED;
        }
    }
    return false;
}

static void on_sigbus(int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    bool ours = info->si_code > 0 && replace_with_zeros(info->si_addr);
    errno = saved_errno;
    if (ours) {
        return;
    }

    if (previous.sa_flags & SA_SIGINFO) {
        previous.sa_sigaction(number, info, context);
    } else if (previous.sa_handler != SIG_DFL && previous.sa_handler != SIG_IGN) {
        previous.sa_handler(number);
    } else {
        sigaction(SIGBUS, &previous, NULL);
        (void)raise(SIGBUS);
    }
}

static void install(void)
{
    struct sigaction action = {.sa_sigaction = on_sigbus, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    installed = sigaction(SIGBUS, &action, &previous) == 0;
}

bool st_sigbus_protect(void *mapping, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);

    for (size_t i = 0; installed && i < MAX_MAPPINGS; i++) {
        uint8_t *vacant = NULL;
        if (!mappings[i].start &&
            atomic_compare_exchange_strong(&mappings[i].start, &vacant, mapping)) {
            mappings[i].size = size;
            return true;
        }
    }
    return false;
}

void st_sigbus_unprotect(const void *mapping)
{
    for (size_t i = 0; i < MAX_MAPPINGS; i++) {
        if (mappings[i].start == mapping) {
            mappings[i].size = 0;
            mappings[i].start = NULL;
            return;
        }
    }
}
