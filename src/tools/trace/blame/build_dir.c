#include "tools/trace/blame/build_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/must.h"
#include "base/path.h"
#include "base/scan.h"
#include "formats/elf/standalone.h"
#include "tools/trace/blame/capture.h"

#define BUILD_SECONDS 300
#define MAX_IMAGE (256 * ST_MIB)

static const unsigned char platform_h[] = {
#include "tools/trace/blame/runtime/platform.h.inc"
};
static const unsigned char native_c[] = {
#include "tools/trace/blame/runtime/native.c.inc"
};
static const unsigned char random_c[] = {
#include "tools/trace/blame/runtime/random.c.inc"
};
static const unsigned char guest_c[] = {
#include "tools/trace/blame/runtime/guest.c.inc"
};
static const unsigned char guest_ld[] = {
#include "tools/trace/blame/runtime/guest.ld.inc"
};
static const unsigned char libc_h[] = {
#include "tools/trace/blame/runtime/libc.h.inc"
};
static const unsigned char standard_h[] = "#include \"libc.h\"\n";

static const struct {
    const char *name;
    const unsigned char *text;
} runtime[] = {
    {"platform.h", platform_h},       {"native.c", native_c},
    {"random.c", random_c},           {"guest.c", guest_c},
    {"guest.ld", guest_ld},           {"include/libc.h", libc_h},
    {"include/assert.h", standard_h}, {"include/ctype.h", standard_h},
    {"include/stdio.h", standard_h},  {"include/stdlib.h", standard_h},
    {"include/string.h", standard_h},
};

/*
 * A char has no sign on RISC-V. Without built-ins and inlines, each call reaches a library. A
 * function that the test does not use may call what is not there.
 */
#define FLAGS                                                                                      \
    "-g -w -funsigned-char -fno-builtin -fno-stack-protector -U_FORTIFY_SOURCE "                   \
    "-ffunction-sections -fdata-sections -Wl,--gc-sections,--wrap=rand,--wrap=srand "
#define NATIVE_FLAGS FLAGS "-O0 -Wl,--wrap=main "
#define SANITIZER_FLAGS "-fno-sanitize-recover=all -fsanitize=undefined"
#define WRAPPING_FLAGS "-fwrapv -fno-sanitize=signed-integer-overflow,shift-base"

/*
 * Hidden, so that the library does not take the place of libc's functions inside libc. Like klib,
 * it may define what the host's start-up files have, such as __dso_handle.
 */
#define LIBRARY_FLAGS                                                                              \
    NATIVE_FLAGS "-fvisibility=hidden -Wl,-z,muldefs -DBLAME_OWN_LIBRARY -D__NO_CTYPE "

/* Not -ffreestanding, under which a main without `return` gives no 0. */
#define GUEST_FLAGS                                                                                \
    FLAGS "-O2 -static -nostdlib -fno-pic -mcmodel=medany -mstrict-align -U__STDC_HOSTED__ "       \
          "-D__STDC_HOSTED__=0 -Wl,--build-id=none"

static const struct {
    const char *product;
    const char *flags;
    bool has_library;
    const char *purpose;
} builds[ST_RUN_COUNT] = {
    [ST_RUN_SANITIZED] = {"sanitized", NATIVE_FLAGS SANITIZER_FLAGS ",address", false,
                          "with the system's libc and the sanitizers"},
    [ST_RUN_SYSTEM] = {"system", NATIVE_FLAGS, false, "with the system's libc"},
    [ST_RUN_LIBRARY] = {"library", LIBRARY_FLAGS, true, "natively with the library"},
    [ST_RUN_EMULATOR] = {"guest.elf", GUEST_FLAGS, true, "for the emulator"},
    [ST_RUN_LIBRARY_SANITIZED] = {"library-sanitized", LIBRARY_FLAGS SANITIZER_FLAGS, true,
                                  "with the library and UBSan"},
};

static const char *inside(struct st_build_dir *dir, const char *name)
{
    return st_arena_format(&dir->arena, "%s/%s", dir->folder, name);
}

/* A compiler would take these for a flag, a file of flags, or a path under its sysroot. */
static const char *as_path(struct st_build_dir *dir, const char *path)
{
    return strchr("-@=$", path[0]) ? st_arena_format(&dir->arena, "./%s", path) : path;
}

static void add_words(struct st_build_dir *dir, st_words *words, struct st_slice text)
{
    for (struct st_slice word; (word = st_scan_word(&text)).length;) {
        st_vec_add(words, st_arena_string(&dir->arena, word));
    }
}

static bool write_file(struct st_build_dir *dir, const char *name, const void *bytes, size_t size,
                       struct st_error *err)
{
    const char *path = inside(dir, name);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0) {
        return st_fail_errno(err, "%s", path);
    }
    bool ok = st_write_all(fd, bytes, size, err) || st_fail_in(err, "%s", path);
    close(fd);
    return ok;
}

static void put_string_literal(struct st_buffer *out, const void *bytes, size_t size)
{
    st_put_char(out, '"');
    for (size_t i = 0; i < size; i++) {
        st_put(out, "\\x");
        st_put_hex(out, ((const uint8_t *)bytes)[i], 2);
    }
    st_put(out, "\";\n");
}

static bool write_input(struct st_build_dir *dir, struct st_error *err)
{
    const struct st_blame_options *options = dir->options;
    ST_AUTO_FREE st_bytes input = {0};
    const char *path =
        options->input && strcmp(options->input, "-") == 0 ? "/dev/stdin" : options->input;
    if (path && !st_read_whole(path, ST_BLAME_MAX_INPUT, &input, err)) {
        return false;
    }

    ST_CLEANUP(st_buffer_free) struct st_buffer data = {0};
    st_put(&data, "#include \"platform.h\"\nconst unsigned char blame_input[] = ");
    put_string_literal(&data, input.items, input.count);
    st_put_format(&data, "const size_t blame_input_size = %zu;\n", input.count);
    st_put_format(&data, "const int blame_main_takes_string = %d;\n", options->am_home != NULL);
    st_put(&data, "char blame_args[] = ");
    put_string_literal(&data, options->args, strlen(options->args));

    dir->input = inside(dir, "input");
    return (!data.failed || st_fail_memory(err)) &&
           write_file(dir, "input", input.items, input.count, err) &&
           write_file(dir, "data.c", data.bytes.items, data.bytes.count, err);
}

/* It is always a new one, so that no file of the user's is replaced. */
static bool make_folder(struct st_build_dir *dir, struct st_error *err)
{
    const char *keep = dir->options->keep;
    if (keep) {
        if (mkdir(keep, 0777) != 0) {
            return st_fail_errno(err, "cannot make the folder %s", keep);
        }
        dir->folder = as_path(dir, keep);
        return true;
    }
    const char *parent = getenv("TMPDIR");
    struct st_path path;
    st_path_format(&path, "%s/symtrail-blame-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(path.text)) {
        return st_fail_errno(err, "cannot make a folder like %s", path.text);
    }
    dir->folder = as_path(dir, st_arena_string(&dir->arena, st_slice_of(path.text)));
    return true;
}

bool st_build_dir_open(struct st_build_dir *dir, const struct st_blame_options *options,
                       int cancel_fd, struct st_error *err)
{
    *dir = (struct st_build_dir){.options = options, .cancel_fd = cancel_fd};
    dir->is_guest_64 = st_slice_starts(st_slice_of(options->march), "rv64");
    st_arena_init(&dir->arena);
    if (!make_folder(dir, err)) {
        return false;
    }
    mkdir(inside(dir, "include"), 0777);
    for (size_t i = 0; i < ST_COUNT(runtime); i++) {
        const unsigned char *text = runtime[i].text;
        if (!write_file(dir, runtime[i].name, text, strlen((const char *)text), err)) {
            return false;
        }
    }
    return write_input(dir, err);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    (void)remove(path);
    return 0;
}

void st_build_dir_close(struct st_build_dir *dir)
{
    if (dir->folder && !dir->options->keep) {
        nftw(dir->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    }
    st_arena_free(&dir->arena);
}

static int is_c_file(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && st_slice_ends(st_slice_of(entry->d_name), ".c");
}

static bool add_library(struct st_build_dir *dir, st_words *command, const char *path,
                        struct st_error *err)
{
    struct dirent **entries;
    int count = scandir(path, &entries, is_c_file, alphasort);
    if (count < 0) {
        bool is_file = errno == ENOTDIR || st_fail_errno(err, "%s", path);
        st_vec_add(command, as_path(dir, path));
        return is_file;
    }
    for (int i = 0; i < count; i++) {
        st_vec_add(command,
                   st_arena_format(&dir->arena, "%s/%s", as_path(dir, path), entries[i]->d_name));
        free(entries[i]);
    }
    free((void *)entries);
    return count > 0 || st_fail(err, "%s: the folder has no C files", path);
}

static bool add_user_files(struct st_build_dir *dir, st_words *command, bool has_library,
                           struct st_error *err)
{
    const struct st_blame_options *options = dir->options;
    ST_VEC_EACH (folder, &options->includes) {
        st_vec_add(command, st_arena_format(&dir->arena, "-I%s", as_path(dir, *folder)));
    }
    ST_VEC_EACH (define, &options->defines) {
        st_vec_add(command, st_arena_format(&dir->arena, "-D%s", *define));
    }
    ST_VEC_EACH (source, &options->sources) {
        if (access(*source, R_OK) != 0) {
            return st_fail_errno(err, "%s", *source);
        }
        st_vec_add(command, as_path(dir, *source));
    }
    for (size_t i = 0; has_library && i < options->libraries.count; i++) {
        if (!add_library(dir, command, options->libraries.items[i], err)) {
            return false;
        }
    }
    if (!options->am_home) {
        return true;
    }

    /* Without __ISA_NATIVE__, all of klib is compiled for the host too. */
    const char *home = as_path(dir, options->am_home);
    const char *header = st_arena_format(&dir->arena, "%s/am/include/am.h", home);
    st_vec_add(command, st_arena_format(&dir->arena, "-I%s/am/include", home));
    st_vec_add(command, st_arena_format(&dir->arena, "-I%s/klib/include", home));
    st_vec_add(command, "-DARCH_H=\"arch/riscv.h\"");
    return (access(header, R_OK) == 0 || st_fail_errno(err, "%s", header)) &&
           (!has_library ||
            add_library(dir, command, st_arena_format(&dir->arena, "%s/klib/src", home), err));
}

static void add_guest_flags(struct st_build_dir *dir, st_words *command, bool is_for_linux)
{
    const struct st_blame_options *options = dir->options;
    bool is_embedded = st_slice_starts(st_slice_of(options->march), "rv32e");
    st_vec_add(command, st_arena_format(&dir->arena, "-march=%s", options->march));
    st_vec_add(command, dir->is_guest_64 ? "-mabi=lp64"
                        : is_embedded    ? "-mabi=ilp32e"
                                         : "-mabi=ilp32");
    st_vec_add(command,
               st_arena_format(&dir->arena,
                               "-Wl,--defsym=blame_base=%#" PRIx64 ",--defsym=blame_uart=%#" PRIx64,
                               options->base, options->uart));
    st_vec_add(command, st_arena_format(&dir->arena, "-T%s", inside(dir, "guest.ld")));
    st_vec_add(command, st_arena_format(&dir->arena, is_for_linux ? "-isystem%s" : "-idirafter%s",
                                        inside(dir, "include")));
    st_vec_add(command, inside(dir, "guest.c"));
}

/* The user's own flags come after ours, so that they win. */
static bool compile(struct st_build_dir *dir, enum st_blame_way way, const char *compiler,
                    struct st_buffer *details, struct st_error *err)
{
    ST_AUTO_FREE st_words command = {0};
    struct st_slice user_flags = st_slice_of(compiler);
    struct st_slice program = st_scan_word(&user_flags);
    /* Such a cross compiler's libgcc and glibc headers are of one ABI, which is not ours. */
    bool is_for_linux = way == ST_RUN_EMULATOR && st_find_text(st_base_name(program), "linux");
    st_vec_add(&command, st_arena_string(&dir->arena, program));
    add_words(dir, &command, st_slice_of(builds[way].flags));
    add_words(dir, &command, st_slice_of(dir->wraps ? WRAPPING_FLAGS : ""));
    add_words(dir, &command, st_slice_of(dir->may_misalign ? "-fno-sanitize=alignment" : ""));
    if (way == ST_RUN_EMULATOR) {
        add_guest_flags(dir, &command, is_for_linux);
    } else {
        st_vec_add(&command, inside(dir, "native.c"));
    }
    st_vec_add(&command, inside(dir, "data.c"));
    st_vec_add(&command, inside(dir, "random.c"));
    st_vec_add(&command, st_arena_format(&dir->arena, "-o%s", inside(dir, builds[way].product)));
    bool ok = add_user_files(dir, &command, builds[way].has_library, err);
    add_words(dir, &command, user_flags);
    if (!is_for_linux) {
        st_vec_add(&command, way == ST_RUN_EMULATOR ? "-lgcc" : "-lm");
    }
    st_vec_add(&command, NULL);

    struct st_outcome outcome = {0};
    struct st_capture capture = {
        .command = command.items, .timeout_seconds = BUILD_SECONDS, .cancel_fd = dir->cancel_fd};
    ok = ok && st_capture(&capture, &outcome, err);
    if (ok && (outcome.ending != ST_EXITED || outcome.code != 0)) {
        st_put_bytes(details, outcome.messages.bytes.items, outcome.messages.bytes.count);
        ok = st_fail(err, "the test does not build %s", builds[way].purpose);
    }
    st_buffer_free(&outcome.output);
    st_buffer_free(&outcome.messages);
    return ok;
}

static bool is_installed(const char *program)
{
    struct st_path path;
    for (struct st_slice rest = st_slice_of(getenv("PATH")); rest.length;) {
        struct st_slice folder = st_scan_until(&rest, ':');
        if (st_path_format(&path, "%.*s/%s", (int)folder.length, folder.text, program) &&
            access(path.text, X_OK) == 0) {
            return true;
        }
    }
    return false;
}

static const char *compiler_for(const struct st_blame_options *options, enum st_blame_way way)
{
    static const char *const known[] = {"riscv64-unknown-elf-gcc", "riscv32-unknown-elf-gcc",
                                        "riscv64-elf-gcc", "riscv64-linux-gnu-gcc"};
    if (way != ST_RUN_EMULATOR) {
        return options->cc ? options->cc : "cc";
    }
    for (size_t i = 0; !options->cross_cc && i < ST_COUNT(known); i++) {
        if (is_installed(known[i])) {
            return known[i];
        }
    }
    return options->cross_cc ? options->cross_cc : known[0];
}

/* Writes the image as NEMU loads it: the bytes of RAM from the base on. */
static bool flatten(struct st_build_dir *dir, const struct st_elf *elf, struct st_error *err)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer image = {0};
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        uint64_t offset = section->elf_addr - dir->options->base;
        if (!(section->flags & SHF_ALLOC) || section->size == 0) {
            continue;
        }
        if (!st_fits(offset, section->size, MAX_IMAGE)) {
            return st_fail(err, "the guest's image is larger than %zu MiB", MAX_IMAGE / ST_MIB);
        }
        size_t end = st_max(offset + section->size, image.bytes.count);
        st_put_repeated(&image, 0, end - image.bytes.count);
        if (image.failed) {
            return st_fail_memory(err);
        }
        if (section->type != SHT_NOBITS &&
            !st_file_read(elf->file, section->file_offset, image.bytes.items + offset,
                          section->size, err)) {
            return false;
        }
    }
    return write_file(dir, "guest.bin", image.bytes.items, image.bytes.count, err);
}

bool st_build_dir_build(struct st_build_dir *dir, enum st_blame_way way, struct st_buffer *details,
                        struct st_error *err)
{
    if (!compile(dir, way, compiler_for(dir->options, way), details, err)) {
        return false;
    }
    ST_CLEANUP(st_standalone_elf_close) struct st_standalone_elf opened;
    const struct st_elf *elf =
        st_standalone_elf_open(&opened, inside(dir, builds[way].product), err);
    if (!elf) {
        return false;
    }
    *(way == ST_RUN_EMULATOR ? &dir->is_guest_64 : &dir->is_host_64) = elf->is_64;
    return way != ST_RUN_EMULATOR || flatten(dir, elf, err);
}

/* The word with the image's path for {elf} or {bin}; NULL if it has neither. */
static const char *with_image(struct st_build_dir *dir, const char *word)
{
    const char *elf = strstr(word, "{elf}");
    const char *mark = elf ? elf : strstr(word, "{bin}");
    return !mark ? NULL
                 : st_arena_format(&dir->arena, "%.*s%s%s", (int)(mark - word), word,
                                   inside(dir, elf ? "guest.elf" : "guest.bin"),
                                   mark + strlen("{elf}"));
}

void st_build_dir_command(struct st_build_dir *dir, enum st_blame_way way, st_words *command)
{
    const struct st_blame_options *options = dir->options;
    if (way == ST_RUN_REFERENCE) {
        add_words(dir, command, st_slice_of(options->reference));
    }
    for (size_t i = 0; way == ST_RUN_EMULATOR && i < options->emulator.count; i++) {
        st_vec_add(command, options->emulator.items[i]);
    }

    bool has_image = false;
    ST_VEC_EACH (word, command) {
        const char *replaced = with_image(dir, *word);
        has_image |= replaced != NULL;
        *word = replaced ? replaced : *word;
    }
    if (!has_image) {
        bool is_emulated = way == ST_RUN_EMULATOR || way == ST_RUN_REFERENCE;
        const char *image = options->am_home ? "guest.bin" : "guest.elf";
        st_vec_add(command, inside(dir, is_emulated ? image : builds[way].product));
    }
    st_vec_add(command, NULL);
}
