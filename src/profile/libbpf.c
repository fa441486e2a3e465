#include "profile/libbpf.h"

#ifdef ST_BPF_OBJECT

#include <bpf/libbpf.h>
#include <dlfcn.h>

#define LIBRARY "libbpf.so.1"

extern const char st_bpf_program[], st_bpf_program_end[];
__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        "st_bpf_program: .incbin \"" ST_BPF_OBJECT "\"\n"
        "st_bpf_program_end:\n"
        ".popsection");

bool st_libbpf_load(struct st_libbpf *lib, struct st_error *err)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    __typeof__(libbpf_set_print) *set_print = library ? dlsym(library, "libbpf_set_print") : NULL;
    bool ok = set_print != NULL;

#define FIND(result, name, ...) ok = ok && (lib->name = (__typeof__(name) *)dlsym(library, #name));
    ST_LIBBPF_FUNCTIONS(FIND)
#undef FIND

    if (!ok) {
        return st_fail_as(err, ENOENT, "BPF needs libbpf 1.0 or later: %s", dlerror());
    }
    set_print(NULL);
    lib->program = st_bpf_program;
    lib->program_size = (uintptr_t)st_bpf_program_end - (uintptr_t)st_bpf_program;
    return true;
}

#else

bool st_libbpf_load(struct st_libbpf *lib, struct st_error *err)
{
    (void)lib;
    return st_fail_as(err, ENOTSUP, "this build has no BPF back end, which takes clang and libbpf");
}

#endif
