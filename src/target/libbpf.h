/* libbpf, and our compiled programs. The library is loaded on demand, so no other command pays. */
#pragma once

#include <linux/bpf.h>

#include "base/cursor.h"
#include "base/error.h"

struct bpf_link;
struct bpf_map;
struct bpf_object;
struct bpf_object_open_opts;
struct bpf_program;
struct ring_buffer;
struct ring_buffer_opts;

/* Spelled out so that the back end compiles without libbpf. With it, libbpf.c checks the types. */
#define ST_LIBBPF_FUNCTIONS(F)                                                                     \
    F(struct bpf_object *, bpf_object__open_mem, const void *, size_t,                             \
      const struct bpf_object_open_opts *)                                                         \
    F(int, bpf_object__load, struct bpf_object *)                                                  \
    F(void, bpf_object__close, struct bpf_object *)                                                \
    F(struct bpf_map *, bpf_object__find_map_by_name, const struct bpf_object *, const char *)     \
    F(struct bpf_program *, bpf_object__find_program_by_name, const struct bpf_object *,           \
      const char *)                                                                                \
    F(int, bpf_map__set_max_entries, struct bpf_map *, uint32_t)                                   \
    F(int, bpf_map__fd, const struct bpf_map *)                                                    \
    F(int, bpf_program__set_expected_attach_type, struct bpf_program *, enum bpf_attach_type)      \
    F(int, bpf_program__set_autoload, struct bpf_program *, bool)                                  \
    F(int, bpf_program__fd, const struct bpf_program *)                                            \
    F(struct bpf_link *, bpf_program__attach, const struct bpf_program *)                          \
    F(struct bpf_link *, bpf_program__attach_kprobe, const struct bpf_program *, bool,             \
      const char *)                                                                                \
    F(int, libbpf_find_vmlinux_btf_id, const char *, enum bpf_attach_type)                         \
    F(int, bpf_iter_create, int)                                                                   \
    F(int, bpf_link__fd, const struct bpf_link *)                                                  \
    F(int, bpf_link__destroy, struct bpf_link *)                                                   \
    F(struct ring_buffer *, ring_buffer__new, int, int (*)(void *, void *, size_t), void *,        \
      const struct ring_buffer_opts *)                                                             \
    F(int, ring_buffer__consume, struct ring_buffer *)                                             \
    F(void, ring_buffer__free, struct ring_buffer *)

struct st_libbpf {
#define ST_DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
    ST_LIBBPF_FUNCTIONS(ST_DECLARE)
#undef ST_DECLARE
};

/* Defines `static struct st_slice name(void)`: the object that the build has made for this file. */
#ifdef ST_BPF_OBJECT
#define ST_BPF_PROGRAM(name)                                                                       \
    extern const char st_##name[], st_##name##_end[];                                              \
    __asm__(".pushsection .rodata\n"                                                               \
            ".balign 8\n"                                                                          \
            "st_" #name ": .incbin \"" ST_BPF_OBJECT "\"\n"                                        \
            "st_" #name "_end:\n"                                                                  \
            ".popsection");                                                                        \
    static struct st_slice name(void)                                                              \
    {                                                                                              \
        return (struct st_slice){st_##name, (uintptr_t)st_##name##_end - (uintptr_t)st_##name};    \
    }
#else
#define ST_BPF_PROGRAM(name)                                                                       \
    static struct st_slice name(void)                                                              \
    {                                                                                              \
        return (struct st_slice){0};                                                               \
    }
#endif

/* It fails if the build has no BPF back end, or the machine no libbpf. The library stays loaded. */
bool st_libbpf_load(struct st_libbpf *lib, struct st_error *err);
