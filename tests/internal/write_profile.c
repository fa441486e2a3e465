/*
 * write_profile FORMAT [starve]: writes the profile that standard input describes. Each field of
 * the input ends in a NUL, so that a name may hold any other byte. tests/support/profiles.py is the
 * other end.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "profile_data/formats.h"

static struct st_profile profile;
static long until_failure; /* the allocation that takes this to 0 fails */

/* NOLINTBEGIN: the linker's --wrap chooses these names. */
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size), *__wrap_realloc(void *old, size_t size);

void *__wrap_calloc(size_t count, size_t size)
{
    return --until_failure ? __real_calloc(count, size) : NULL;
}

void *__wrap_realloc(void *old, size_t size)
{
    return --until_failure ? __real_realloc(old, size) : NULL;
}
/* NOLINTEND */

static void check(bool ok)
{
    if (!ok) {
        abort();
    }
}

/* NULL for an empty field, and at the end. */
static const char *read_text(void)
{
    static char *field;
    static size_t capacity;
    if (getdelim(&field, &capacity, '\0', stdin) <= 1) {
        return NULL;
    }
    return st_text_new(&profile.arena, st_slice_of(field))->chars;
}

static uint64_t read_number(void)
{
    const char *text = read_text();
    return text ? strtoull(text, NULL, 10) : 0;
}

static void read_mapping(void)
{
    struct st_profile_mapping mapping;
    mapping.start = read_number();
    mapping.end = read_number();
    mapping.file_offset = read_number();
    mapping.path = read_text();
    mapping.build_id = read_text();
    st_profile_add_mapping(&profile, &mapping);
}

static void read_location(void)
{
    uint32_t mapping = (uint32_t)read_number();
    uint64_t address = read_number();
    uint32_t index = st_profile_add_location(&profile, mapping, address, read_number());

    struct symtrail_frame *frame = &st_profile_result(&profile, index)->frame;
    for (uint64_t left = read_number(); left > 0; left--) {
        frame->function = read_text();
        frame->file = read_text();
        frame->line = (uint32_t)read_number();
        struct symtrail_frame *caller = st_arena_new(&profile.arena, struct symtrail_frame, 1);
        frame->caller = left > 1 ? caller : NULL;
        frame = caller;
    }
}

static void read_stack(void)
{
    struct st_profile_stack stack = {.count = read_number()};
    struct st_profile_thread thread = {.pid = (uint32_t)read_number()};
    thread.name = read_text();
    size_t depth = read_number();
    uint32_t *locations = st_arena_new(&profile.arena, uint32_t, depth + 1);
    for (size_t i = 0; i < depth; i++) {
        locations[i] = (uint32_t)read_number();
    }
    stack.thread = st_profile_add_thread(&profile, &thread);
    stack.call = st_profile_add_calls(&profile, 0, locations, depth);
    st_profile_add_stack(&profile, stack);
}

static void read_all(void (*read_one)(void))
{
    for (uint64_t left = read_number(); left > 0; left--) {
        read_one();
    }
}

/* Fails each allocation in turn, in a child since that may end it, and prints what it says. */
static void starve(enum st_profile_format format)
{
    bool is_done = false;
    for (long turn = 1; !is_done; turn++) {
        int said[2];
        check(fflush(stdout) == 0 && pipe(said) == 0);
        if (fork() == 0) {
            struct st_error err;
            dup2(said[1], STDERR_FILENO);
            until_failure = turn;
            bool ok =
                st_profile_write(&profile, format, open("/dev/null", O_WRONLY | O_CLOEXEC), &err);
            fprintf(stderr, "symtrail: %s\n", ok ? "written" : err.message);
            _exit(until_failure <= 0);
        }

        char message[ST_ERROR_SIZE] = "";
        int status;
        close(said[1]);
        check(wait(&status) > 0 && WIFEXITED(status) &&
              read(said[0], message, sizeof message - 1) > 0);
        close(said[0]);
        fputs(message + strlen("symtrail: "), stdout);
        is_done = WEXITSTATUS(status) == 0;
    }
}

int main(int argc, char **argv)
{
    st_profile_init(&profile);
    profile.title = read_text();
    profile.unit = read_text();
    profile.period_ns = read_number();
    profile.duration_ns = read_number();
    profile.lost = read_number();
    read_all(read_mapping);
    read_all(read_location);
    read_all(read_stack);

    enum st_profile_format format = 0;
    while (argc > 1 && st_profile_formats[format] &&
           strcmp(argv[1], st_profile_formats[format]) != 0) {
        format++;
    }
    check(st_profile_formats[format]);

    struct st_error err;
    bool ok = true;
    if (argc > 2) {
        starve(format);
    } else {
        ok = st_profile_write(&profile, format, STDOUT_FILENO, &err);
    }
    st_profile_free(&profile);
    if (!ok) {
        (void)fprintf(stderr, "%s\n", err.message);
    }
    return !ok;
}
