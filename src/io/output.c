#include "io/output.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/scan.h"
#include "base/vec.h"
#include "io/overwrite.h"

#define NEW_FILE_MODE 0666
#define NAME_ATTEMPTS 100

/* Gives the output a free name beside its path: by creating it, or by linking its nameless file. */
static bool claim_temporary_name(struct st_output *output)
{
    static atomic_uint names_tried;
    char self[32];
    (void)snprintf(self, sizeof self, "/proc/self/fd/%d", output->fd);

    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        char *name;
        if (asprintf(&name, "%s.%d-%u.tmp", output->path, (int)getpid(), names_tried++) < 0) {
            return false;
        }

        bool claimed;
        if (output->fd >= 0) {
            claimed = linkat(AT_FDCWD, self, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
        } else {
            output->fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, NEW_FILE_MODE);
            claimed = output->fd >= 0;
        }
        if (claimed) {
            output->temporary = name;
            return true;
        }
        free(name);
        if (errno != EEXIST) {
            return false;
        }
    }
    return false;
}

static bool create(struct st_output *output)
{
    ST_AUTO_FREE char *copy = strdup(output->path);
    if (!copy) {
        return false;
    }
    if (access("/proc/self/fd", X_OK) == 0) {
        output->fd = open(dirname(copy), O_WRONLY | O_TMPFILE | O_CLOEXEC, NEW_FILE_MODE);
    }
    /* NOLINTNEXTLINE(*.Malloc): the analyzer ignores ST_AUTO_FREE */
    return output->fd >= 0 || claim_temporary_name(output);
}

int st_output_descriptor(const char *path)
{
    struct stat named;
    struct stat held;
    if (stat(path, &named) != 0) {
        return -1;
    }

    /* A file that the shell has opened for us is one, under whatever name. */
    uint64_t numbers[] = {STDOUT_FILENO, STDERR_FILENO, STDOUT_FILENO};
    struct st_slice rest = st_slice_of(path);
    if (st_scan_literal(&rest, "/dev/fd/") || st_scan_literal(&rest, "/proc/self/fd/")) {
        (void)st_scan_decimal(&rest, &numbers[2]);
    }
    for (size_t i = 0; i < ST_COUNT(numbers); i++) {
        int fd = (int)numbers[i];
        if (fstat(fd, &held) == 0 && S_ISREG(held.st_mode) && st_is_same_file(&named, &held)) {
            return fd;
        }
    }
    return -1;
}

static bool spares_inputs(const struct st_output *output, struct st_error *err)
{
    struct stat existing;
    return stat(output->name, &existing) != 0 || !st_was_input(&existing) ||
           st_fail_as(err, EEXIST, "-o would replace the input %s", output->name);
}

bool st_output_open(struct st_output *output, const char *path, struct st_error *err)
{
    if (!path || strcmp(path, "-") == 0) {
        *output = (struct st_output){.fd = STDOUT_FILENO, .name = "standard output"};
        return true;
    }

    *output = (struct st_output){.fd = -1, .name = path};
    if (!spares_inputs(output, err)) {
        return false;
    }

    struct stat existing;
    bool exists = stat(path, &existing) == 0;
    int held = st_output_descriptor(path);
    if (held >= 0 || (exists && !S_ISREG(existing.st_mode))) {
        output->fd = held >= 0 ? fcntl(held, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
                               : open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        return output->fd >= 0 || st_fail_errno(err, "%s", path);
    }

    output->path = exists ? realpath(path, NULL) : strdup(path); /* a link stays a link */
    if (!output->path || !create(output)) {
        st_fail_errno(err, "%s", path);
        st_output_discard(output);
        return false;
    }
    if (exists) {
        fchmod(output->fd, existing.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
    }
    return true;
}

bool st_output_finish(struct st_output *output, struct st_error *err)
{
    if (output->path && !spares_inputs(output, err)) {
        st_output_discard(output);
        return false;
    }

    bool ok = true;
    if (output->path) {
        ok = output->temporary || claim_temporary_name(output);
        ok = close(output->fd) == 0 && ok;
        output->fd = -1;
        ok = ok && rename(output->temporary, output->path) == 0;
    }

    if (ok) {
        free(output->temporary);
        output->temporary = NULL;
    } else {
        st_fail_errno(err, "%s", output->name);
    }
    st_output_discard(output);
    return ok;
}

void st_output_discard(struct st_output *output)
{
    if (output->fd > STDERR_FILENO) {
        close(output->fd);
    }
    if (output->temporary) {
        unlink(output->temporary);
    }
    free(output->temporary);
    free(output->path);
    *output = (struct st_output){.fd = -1, .name = output->name};
}

bool st_wants_colour(int fd)
{
    const char *terminal = getenv("TERM");
    const char *refusal = getenv("NO_COLOR");
    return isatty(fd) && !(terminal && strcmp(terminal, "dumb") == 0) && !(refusal && *refusal);
}
