/*
 * A model of how QEMU loads and calls a plugin. Build it with -rdynamic, and with -DRELEASE,
 * -DOLDEST and -DCURRENT for a release and the versions of the interface that it takes.
 *
 * Two harts run two instructions each. The second ends first, in a system call.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define ID UINT64_C(0x123456789abcdef)
#define PC 0x10000

#if CURRENT >= 7
#define CALL(callback, ...) callback(__VA_ARGS__, (void *)NULL)
#define CALLBACK(name, ...) static void (*name)(__VA_ARGS__, void *)
#else
#define CALL(callback, ...) callback(ID, __VA_ARGS__)
#define CALLBACK(name, ...) static void (*name)(uint64_t, __VA_ARGS__)
#endif

static uint32_t code[] = {0x07c00893 /* li a7, 124 */, 0x00000073 /* ecall */};

CALLBACK(on_init, unsigned);
CALLBACK(on_idle, unsigned);
CALLBACK(on_syscall, unsigned, int64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
         uint64_t, uint64_t);
CALLBACK(on_translation, void *);
static void (*on_execution)(unsigned, void *);
static void *execution_data;

/* clang-format off */
void qemu_plugin_register_vcpu_init_cb(uint64_t id, void *callback) { on_init = callback; }
void qemu_plugin_register_vcpu_idle_cb(uint64_t id, void *callback) { on_idle = callback; }
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, void *callback) { on_syscall = callback; }
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void *callback) { on_translation = callback; }
void qemu_plugin_register_vcpu_mem_cb(void) {}
size_t qemu_plugin_tb_n_insns(void *tb) { return tb == code ? 2 : 0; }
void *qemu_plugin_tb_get_insn(uint32_t *tb, size_t index) { return tb + index; }
uint64_t qemu_plugin_insn_vaddr(uint32_t *insn) { return PC + 4 * (insn - code); }
void *qemu_plugin_insn_haddr(void *insn) { return NULL; }
size_t qemu_plugin_insn_size(void *insn) { return 4; }
void qemu_plugin_mem_size_shift(void) {}
void qemu_plugin_mem_is_store(void) {}
void qemu_plugin_get_hwaddr(void) {}
void qemu_plugin_hwaddr_is_io(void) {}
#if CURRENT == 1
int qemu_plugin_n_max_vcpus(void) { return -1; }
#endif
#if CURRENT >= 3
size_t qemu_plugin_insn_data(void *insn, void *to, size_t size) { memcpy(to, insn, size); return size; }
#else
const void *qemu_plugin_insn_data(void *insn) { return insn; }
#endif
/* clang-format on */

void qemu_plugin_register_vcpu_insn_exec_cb(void *insn, void *callback, int registers, void *data)
{
    on_execution = callback;
    execution_data = data;
}

int main(int argc, char **argv)
{
    if (strcmp(argv[1], "--version") == 0) {
        return puts("qemu-riscv32 version " RELEASE " (a model)") < 0;
    }

    struct {
        const char *target;
        int oldest;
        int current;
        bool is_system;
    } info = {"riscv32", OLDEST, CURRENT, strcmp(argv[3], "-M") == 0};
    void *plugin = dlopen(argv[2], RTLD_NOW);
    int *version = dlsym(plugin, "qemu_plugin_version");
    int (*install)(uint64_t, void *, int, char **) = dlsym(plugin, "qemu_plugin_install");
    if (*version < OLDEST || *version > CURRENT || install(ID, &info, 0, NULL) != 0) {
        return 1;
    }

    CALL(on_init, 0);
    CALL(on_init, 1);
    CALL(on_translation, code);
    on_execution(0, execution_data);
    on_execution(1, execution_data);
    CALL(on_syscall, 1, 124, 0, 0, 0, 0, 0, 0, 0, 0);
    CALL(on_idle, 0);
    return 0;
}
