/* Finding programs by path, name and build id. */
#include "unit.h"

#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "base/path.h"
#include "locate/program_files.h"

static char folder[] = "/tmp/symtrail-finder-XXXXXX";

/* An ELF file that is only a note. Its build id is four times the byte `id`, or absent for 0. */
static void write_program(const char *path, uint8_t id, uint64_t entry)
{
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
        Elf64_Nhdr note;
        char owner[4];
        uint8_t id[4];
    } image = {
        .header = {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64,
                               BYTE_ORDER == BIG_ENDIAN ? ELFDATA2MSB : ELFDATA2LSB},
                   .e_entry = entry,
                   .e_phoff = sizeof(Elf64_Ehdr),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = id != 0},
        .segment = {PT_NOTE, .p_offset = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr), .p_filesz = 20},
        .note = {4, 4, NT_GNU_BUILD_ID},
        .owner = "GNU",
        .id = {id, id, id, id},
    };
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        struct st_path parent;
        st_path_format(&parent, "%.*s", (int)(slash - path), path);
        mkdir(parent.text, 0700);
    }
    FILE *file = fopen(path, "we");
    assert_int_equal(fwrite(&image, offsetof(__typeof__(image), id) + 4, 1, file), 1);
    assert_int_equal(fclose(file), 0);
}

static int make_files(void **state)
{
    (void)state;
    assert_int_equal(chdir(mkdtemp(folder)), 0);
    unsetenv("DEBUGINFOD_URLS");
    write_program("host/app", 1, 0);
    write_program("root/host/app", 2, 0);
    write_program("syms/arm/lib/libx.so", 3, 0);
    write_program("syms/x86/lib64/libx.so", 4, 0);
    write_program("first/deep/liby.so", 7, 0);
    write_program("syms/lib/liby.so", 8, 0);
    write_program("syms/renamed", 5, 0);
    write_program("syms/a/copy", 0, 1);
    write_program("syms/b/copy", 0, 1);
    write_program("syms/a/plain", 0, 1);
    write_program("syms/b/plain", 0, 2);
    write_program("syms/a/snd-hda_intel.ko.xz", 0, 1);
    write_program("syms/a/both.ko.zst", 0, 1);
    write_program("syms/b/both.ko", 0, 2);
    write_program("syms/a/lib-z.so", 0, 1);
    write_program("debug/.build-id/06/060606", 6, 0);
    assert_int_equal(symlink("/host/app", "root/link"), 0);
    return symlink("loop", "root/loop");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int remove_files(void **state)
{
    (void)state;
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static bool is_for_x86(void *context, const struct st_file *file, struct st_error *why)
{
    (void)context;
    return strstr(file->path, "x86") || st_fail(why, "%s: another machine", file->path);
}

static void each_wish_gets_its_file_or_its_reason(void **state)
{
    (void)state;
    static const struct {
        const char *sysroot;
        const char *path;
        uint8_t id;
        bool is_picky;
        int code;
        const char *text; /* the file's path, or a part of the message */
    } cases[] = {
        {NULL, "host/app", 0, false, 0, "host/app"},
        {"root", "host/app", 0, false, 0, "root/host/app"},
        {"root", "host/app", 1, false, 0, "host/app"},
        {"debug", "host/app", 0, false, ENOENT, "host/app: not found"},
        {"root", "/link", 0, false, 0, "root/host/app"},
        {"root", "/loop", 0, false, ENOENT, "/loop: not found"},
        {NULL, "host/app", 9, false, ESTALE, "it has 01010101, not 09090909"},
        {NULL, "libx.so", 4, false, 0, "syms/x86/lib64/libx.so"},
        {NULL, "libx.so", 0, false, EEXIST, "several different files"},
        {NULL, "libx.so", 0, true, 0, "syms/x86/lib64/libx.so"},
        {NULL, "/no/lib64/libx.so", 0, false, 0, "syms/x86/lib64/libx.so"},
        {NULL, "/no/lib/liby.so", 0, false, 0, "first/deep/liby.so"},
        {NULL, "copy", 0, false, 0, "syms/a/copy"},
        {NULL, "copy", 0, true, ESTALE, "another machine"},
        {NULL, "copy", 9, false, ESTALE, "it has none"},
        {NULL, "plain", 0, false, EEXIST, "syms/a/plain and syms/b/plain"},
        {NULL, "snd_hda_intel.ko", 0, false, 0, "syms/a/snd-hda_intel.ko.xz"},
        {NULL, "both.ko", 0, false, 0, "syms/b/both.ko"},
        {NULL, "/a/both.ko", 0, false, 0, "syms/a/both.ko.zst"},
        {NULL, "lib_z.so", 0, false, ENOENT, "not found"},
        {NULL, "host/app", 5, false, 0, "syms/renamed"},
        {NULL, NULL, 6, false, 0, "debug/.build-id/06/060606"},
        {NULL, NULL, 9, false, ENOENT, "no file with build id 09090909"},
    };
    for (size_t i = 0; i < ST_COUNT(cases); i++) {
        struct st_settings settings = {0};
        assert_true(st_settings_set_places(&settings, (const char *[]){"debug", NULL},
                                           (const char *[]){"first", "syms", NULL},
                                           cases[i].sysroot));
        uint8_t id = cases[i].id;
        struct st_wanted_file wanted = {
            .path = cases[i].path,
            .id = {id ? 4 : 0, {id, id, id, id}},
            .fits = cases[i].is_picky ? is_for_x86 : NULL,
        };
        struct st_error err;
        struct st_file *file = st_locate_program(&settings, &wanted, &err);
        assert_int_equal(file ? 0 : err.code, cases[i].code);
        if (file) {
            assert_string_equal(file->path, cases[i].text);
        } else {
            assert_non_null(strstr(err.message, cases[i].text));
        }
        st_file_close(file);
        st_settings_free(&settings);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_wish_gets_its_file_or_its_reason),
    };
    return cmocka_run_group_tests(tests, make_files, remove_files);
}
