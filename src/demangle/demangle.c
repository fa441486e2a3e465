#include "demangle/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

#include "base/parallel.h"
#include "base/scan.h"
#include "demangle/cost.h"

#define GNU_LIMIT (DEMANGLE_RECURSION_LIMIT / 2) /* libiberty reserves two components a byte */

/* libiberty keeps its components on the stack, and recurses over them. */
#define STACK_BASE ST_MIB
#define STACK_PER_BYTE 512
#define STACK_AT_HAND (64 * ST_KIB)

struct demangle_job {
    struct st_slice original;
    char *name; /* a copy, as a C string */
    int options;
    bool is_guess; /* of the language */
    struct st_demangle_cost cost;
    struct st_buffer *out;
    size_t start; /* of this name in the buffer */
    bool done;
    jmp_buf too_long;
};

bool st_demangling_style(const char *name, int *style)
{
    enum demangling_styles found = cplus_demangle_name_to_style(name);
    *style = found == no_demangling ? 0 : (int)found;
    return found != unknown_demangling;
}

struct st_demangling st_demangling_default(void)
{
    return (struct st_demangling){.style = DMGL_AUTO, .takes_d_and_ada = true};
}

/* DMGL_DLANG or DMGL_GNAT for a name that is to be taken as such, unasked; or else 0. */
static int guess_style(const struct st_demangling *how, struct st_slice name)
{
    if (!how->takes_d_and_ada) {
        return 0;
    }
    if (st_slice_starts(name, "_D")) {
        return DMGL_DLANG;
    }
    return how->is_ada ? DMGL_GNAT : 0;
}

bool st_may_be_mangled(const struct st_demangling *how, struct st_slice name)
{
    if (how->style & (DMGL_GNAT | DMGL_DLANG)) {
        return name.length > 0;
    }
    return how->style && (st_has_mangled_prefix(name) || st_slice_starts(name, "_GLOBAL__") ||
                          guess_style(how, name));
}

static void collect(const char *text, size_t length, void *context)
{
    struct demangle_job *job = context;
    if (job->out->bytes.count - job->start + length > ST_MAX_DEMANGLED) {
        longjmp(job->too_long, 1); /* these demanglers allocate nothing that could leak */
    }
    st_put_bytes(job->out, text, length);
}

/* Takes one escape of Rust's legacy mangling, such as $LT$ or $uf6$. */
static bool take_rust_escape(struct st_slice *in, uint64_t *character)
{
    static const char *const named[] = {"$SP$@", "$BP$*", "$RF$&", "$LT$<",
                                        "$GT$>", "$LP$(", "$RP$)"};
    for (size_t i = 0; i < ST_COUNT(named); i++) {
        if (in->length >= 4 && memcmp(in->text, named[i], 4) == 0) {
            *character = (uint8_t)named[i][4];
            st_scan_drop(in, 4);
            return true;
        }
    }

    struct st_slice rest = *in;
    *character = ',';
    bool found =
        st_scan_literal(&rest, "$C$") ||
        (st_scan_literal(&rest, "$u") && st_scan_hex(&rest, character) && *character >= ' ' &&
         *character <= ST_LAST_CHARACTER && st_scan_literal(&rest, "$"));
    *in = found ? rest : *in;
    return found;
}

/* libiberty gives up on the rest of a legacy identifier at its first letter outside ASCII. */
static void finish_rust_escapes(struct st_buffer *out, size_t start)
{
    char *to = out->bytes.items + start;
    struct st_slice in = {to, out->bytes.count - start};
    if (!memchr(in.text, '$', in.length)) {
        return;
    }

    while (in.length > 0) {
        uint64_t character;
        if (take_rust_escape(&in, &character)) {
            to += st_encode_utf8((uint8_t *)to, (uint32_t)character); /* never longer than it */
        } else if (st_scan_literal(&in, "..")) {
            to = mempcpy(to, "::", 2);
        } else {
            *to++ = in.text[0];
            st_scan_drop(&in, 1);
        }
    }
    st_buffer_keep(out, to);
}

static bool demangle_rust(struct demangle_job *job)
{
    /* Rust's own limit is on depth and not on length, so it can always stay on. */
    bool is_legacy = job->name[1] == 'Z';
    int options = job->options & ~DMGL_NO_RECURSE_LIMIT;
    if (job->name[1] == 'R' && st_hide_long_binders(job->name)) {
        if (!rust_demangle_callback(job->name, options, collect, job)) {
            return false;
        }
        memcpy(job->name, job->original.text, job->original.length);
        job->out->bytes.count = job->start;
    }

    bool done = (!is_legacy || strstr(job->name, "17h")) &&
                rust_demangle_callback(job->name, options, collect, job);
    if (done && is_legacy && !job->out->failed) {
        finish_rust_escapes(job->out, job->start);
    }
    return done;
}

static bool demangle_cxx(struct demangle_job *job)
{
    job->out->bytes.count = job->start;
    return !job->cost.is_endless &&
           !(job->cost.has_large_packs && st_packs_are_too_large(job->name, job->options)) &&
           cplus_demangle_v3_callback(job->name, job->options, collect, job);
}

static bool demangle_other(struct demangle_job *job)
{
    if (((job->options & DMGL_DLANG) && st_d_name_is_too_large(job->name)) ||
        ((job->options & DMGL_GNAT) && st_ada_name_overflows(job->name))) {
        return false;
    }
    char *demangled = cplus_demangle(job->name, job->options);
    bool is_refusal = job->is_guess && demangled && *demangled == '<'; /* as in Ada's "<name>" */
    bool done = demangled && !is_refusal && strlen(demangled) <= ST_MAX_DEMANGLED;
    if (done) {
        st_put(job->out, demangled);
    }
    free(demangled);
    return done;
}

/* libiberty knows gcc's suffixes, such as .cold, only on a C++ name. */
static bool demangle_other_clone(struct demangle_job *job)
{
    char *suffix = strchr(job->name, '.');
    if (!suffix) {
        return false;
    }
    *suffix = '\0';
    bool done = demangle_other(job);
    if (done) {
        st_put_format(job->out, " [clone .%s]", suffix + 1);
    }
    return done;
}

static void run(void *context)
{
    struct demangle_job *job = context;
    if (job->options & (DMGL_JAVA | DMGL_GNAT | DMGL_DLANG)) {
        job->done = demangle_other(job) || (job->is_guess && demangle_other_clone(job));
        return;
    }
    if (setjmp(job->too_long)) {
        return;
    }

    /* A legacy Rust name is a C++ name too, so Rust goes first. */
    job->done = (job->options & (DMGL_AUTO | DMGL_RUST)) && demangle_rust(job);
    if (!job->done && (job->options & (DMGL_AUTO | DMGL_GNU_V3))) {
        job->done = demangle_cxx(job);
    }
}

static void run_long(struct demangle_job *job, struct st_slice name, bool gnu_limit)
{
    char *copy = strndup(name.text, name.length);
    job->name = copy;
    job->out->failed |= !copy;
    job->options |= gnu_limit ? 0 : DMGL_NO_RECURSE_LIMIT;

    size_t stack = STACK_BASE + STACK_PER_BYTE * name.length + job->cost.stack_size;
    if (copy && st_stack_left() >= stack) {
        run(job);
    } else if (copy) {
        st_run_on_stack(stack, run, job);
    }
    free(copy);
}

bool st_demangle(const struct st_demangling *how, struct st_slice name, struct st_buffer *out)
{
    if (!st_may_be_mangled(how, name) || name.length > ST_MAX_MANGLED) {
        return false;
    }

    /* A symbol's version, or @plt, is kept as it is. */
    const char *at_sign = memchr(name.text, '@', name.length);
    struct st_slice bare = {name.text, at_sign ? (size_t)(at_sign - name.text) : name.length};

    struct demangle_job job;
    int guess = guess_style(how, name);
    job.options = DMGL_PARAMS | DMGL_ANSI | (guess ? guess : how->style);
    job.is_guess = guess != 0;
    job.original = bare;
    job.cost = st_cxx_demangle_cost(bare);
    job.out = out;
    job.start = out->bytes.count;
    job.done = false;
    if (bare.length <= GNU_LIMIT && job.cost.stack_size <= STACK_AT_HAND) {
        char copy[GNU_LIMIT + 2];
        memset(mempcpy(copy, bare.text, bare.length), 0, 2);
        job.name = copy;
        run(&job);
    } else {
        run_long(&job, bare, how->gnu_limit);
    }

    if (job.done) {
        st_put_bytes(out, name.text + bare.length, name.length - bare.length);
    } else {
        out->bytes.count = job.start;
    }
    return job.done;
}
