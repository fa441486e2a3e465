#include "locate/debuginfod.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "formats/elf/notes.h"

#define LIBRARY "libdebuginfod.so.1"
#define PATIENCE_SECONDS 3 /* before the user hears what the wait is for */
#define REST_SECONDS 60    /* without a second warning, or a second wait for a silent server */

typedef int find_function(void *client, const unsigned char *id, int id_size, char **path);

/* The library brings libcurl and TLS with it, so it is loaded only when a server is asked. */
static struct {
    void *(*begin)(void);
    void (*end)(void *client);
    find_function *find_executable;
    find_function *find_debuginfo;
    void (*set_progressfn)(void *client, int (*report)(void *client, long done, long total));
} library;

static pthread_once_t library_once = PTHREAD_ONCE_INIT;

/* The servers are the whole process's, and so is what we know of them. */
static _Atomic int64_t quiet_until;
static _Atomic int64_t resting_until;

/* The download that this thread waits for. */
static _Thread_local struct {
    const struct st_warner *warner; /* NULL once it has heard */
    const char *id;
    int64_t start;
} waiting;

const char *st_debuginfod_urls(void)
{
    const char *urls = secure_getenv("DEBUGINFOD_URLS");
    return urls && urls[strspn(urls, " ")] ? urls : NULL;
}

static int64_t seconds_now(void)
{
    return (int64_t)(st_clock_ns(CLOCK_MONOTONIC) / ST_NS_PER_SECOND);
}

static bool bind_function(void *handle, const char *name, void *function)
{
    void *address = dlsym(handle, name);
    memcpy(function, (void *)&address, sizeof address);
    return address != NULL;
}

static void load_library(void)
{
    void *handle = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (handle && bind_function(handle, "debuginfod_end", (void *)&library.end) &&
        bind_function(handle, "debuginfod_find_executable", (void *)&library.find_executable) &&
        bind_function(handle, "debuginfod_find_debuginfo", (void *)&library.find_debuginfo) &&
        bind_function(handle, "debuginfod_set_progressfn", (void *)&library.set_progressfn)) {
        bind_function(handle, "debuginfod_begin", (void *)&library.begin);
    }
}

static int explain_wait(void *client, long done, long total)
{
    (void)client, (void)done, (void)total;
    if (waiting.warner && seconds_now() - waiting.start > PATIENCE_SECONDS) {
        st_warn(waiting.warner,
                "debuginfod: still waiting for build id %s; DEBUGINFOD_MAXTIME limits the wait",
                waiting.id);
        waiting.warner = NULL;
    }
    return 0;
}

/* Returns 0 or an errno value. */
static int download(const char *id, const char *kind, const struct st_warner *warner,
                    struct st_path *path)
{
    void *client = library.begin();
    if (!client) {
        return ENOMEM;
    }
    waiting.warner = warner;
    waiting.id = id;
    waiting.start = seconds_now();
    if (!secure_getenv("DEBUGINFOD_PROGRESS")) {
        library.set_progressfn(client, explain_wait);
    }

    char *cached = NULL;
    find_function *find =
        strcmp(kind, "executable") == 0 ? library.find_executable : library.find_debuginfo;
    int fd = find(client, (const unsigned char *)id, 0, &cached);
    library.end(client);
    waiting.id = NULL;
    if (fd < 0) {
        return -fd;
    }
    close(fd);
    st_path_format(path, "%s", cached);
    free(cached);
    return 0;
}

static const char *setting(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

/* The same folder as the library chooses. That of its early versions is used where it exists. */
static bool find_cache(struct st_path *folder)
{
    const char *own = setting("DEBUGINFOD_CACHE_PATH");
    const char *caches = setting("XDG_CACHE_HOME");
    const char *home = setting("HOME") ? setting("HOME") : "";
    if (own) {
        return st_path_format(folder, "%s", own);
    }
    if (st_path_format(folder, "%s/.debuginfod_client_cache", home) &&
        access(folder->text, F_OK) == 0) {
        return true;
    }
    return caches ? st_path_format(folder, "%s/debuginfod_client", caches)
                  : st_path_format(folder, "%s/.cache/debuginfod_client", home);
}

/* The library cannot be told to use its cache alone. An empty file there records a miss. */
static bool find_cached(const char *id, const char *kind, struct st_path *path)
{
    struct st_path folder;
    struct stat status;
    if (!find_cache(&folder) || !st_path_format(path, "%s/%s/%s", folder.text, id, kind) ||
        stat(path->text, &status) != 0 || status.st_size == 0) {
        return false;
    }

    /* Its clients delete files by their time of access, which reading may not set. */
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};
    utimensat(AT_FDCWD, path->text, times, 0);
    return true;
}

static bool fetch(const char *id, const char *kind, const struct st_warner *warner,
                  struct st_path *path, struct st_error *err)
{
    if (find_cached(id, kind, path)) {
        return true;
    }
    pthread_once(&library_once, load_library);
    if (!library.begin) {
        return st_fail_as(err, ENOSYS, "cannot load " LIBRARY "; install libdebuginfod1");
    }

    int code = seconds_now() < resting_until ? ETIMEDOUT : download(id, kind, warner, path);
    if (code == ETIME) {
        resting_until = seconds_now() + REST_SECONDS;
    }
    errno = code == ETIME ? ETIMEDOUT : code;
    return code == 0 || st_fail_errno(err, "%s", st_debuginfod_urls());
}

bool st_debuginfod_fetch(const struct st_build_id *id, const char *kind,
                         const struct st_warner *warner, struct st_path *path, struct st_error *err)
{
    char text[ST_BUILD_ID_TEXT_SIZE];
    if (fetch(st_build_id_format(id, text), kind, warner, path, err)) {
        return true;
    }

    int64_t now = seconds_now();
    int64_t until = quiet_until;
    st_error_prefix(err, "debuginfod");
    if (err->code != ENOENT && now >= until &&
        atomic_compare_exchange_strong(&quiet_until, &until, now + REST_SECONDS)) {
        st_warn(warner, "%s; going on without it", err->message);
    }
    return false;
}
