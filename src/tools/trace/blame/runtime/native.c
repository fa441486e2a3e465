/* The platform as a Linux process. It calls little of libc, whose names the library may take. */
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "platform.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker and the sanitizer choose these names */
int __real_main(uintptr_t first, char **second);
int __wrap_main(void);
__attribute__((visibility("default"))) const char *__asan_default_options(void);

static _Alignas(4096) char heap_bytes[HEAP_SIZE];
struct area heap = {heap_bytes, heap_bytes + HEAP_SIZE};

void putch(char character)
{
    syscall(SYS_write, STDOUT_FILENO, &character, 1);
}

int getch(void)
{
    return next_input();
}

void halt(int code)
{
    for (;;) {
        syscall(SYS_exit_group, status_of(code));
    }
}

int __wrap_main(void)
{
#ifndef BLAME_OWN_LIBRARY
    setvbuf(stdout, NULL, _IONBF, 0); /* it keeps step with putch, and a crash loses nothing */
#endif
    halt(call_main(__real_main));
}

const char *__asan_default_options(void)
{
    return "detect_leaks=0:allocator_may_return_null=1:verify_asan_link_order=0";
}
/* NOLINTEND(bugprone-reserved-identifier) */
