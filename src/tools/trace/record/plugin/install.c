/* The plugin's start, for each version of QEMU's interface. */
#include <sys/mman.h>
#include <unistd.h>

#include "tools/trace/record/plugin/plugin.h"

int qemu_plugin_version;

/* QEMU reads the version before it calls anything, and takes only a narrow range of them. */
__attribute__((constructor)) static void choose_version(void)
{
    st_plugin.shared = mmap(NULL, sizeof *st_plugin.shared, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_NORESERVE, ST_QEMU_MEMORY_FD, 0);
    if (st_plugin.shared != MAP_FAILED &&
        st_plugin.shared->qemu_release >= ST_QEMU_RELEASE(11, 0, 50)) {
        qemu_plugin_version = QEMU_DATA_VERSION;
    } else {
        qemu_plugin_version = qemu_plugin_n_max_vcpus ? 1 : 2;
    }
}

/* The child's code is already instrumented, so it gets memory of its own to write to. */
static void leave_recording(void)
{
    st_plugin.is_forked = true;
    st_plugin.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (mmap(st_plugin.shared, sizeof *st_plugin.shared, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) == MAP_FAILED) {
        _exit(EXIT_FAILURE);
    }
}

static void on_start_with_id(uint64_t id, unsigned vcpu)
{
    (void)id;
    st_plugin_on_start(vcpu);
}

static void on_wait_with_id(uint64_t id, unsigned vcpu)
{
    (void)id;
    st_plugin_on_wait(vcpu);
}

static void on_syscall_with_id(uint64_t id, unsigned vcpu, int64_t number)
{
    (void)id;
    st_plugin_on_syscall(vcpu, number);
}

static void on_translation_with_id(uint64_t id, struct qemu_plugin_tb *tb)
{
    (void)id;
    st_plugin_on_translation(tb);
}

/* Each callback leaves out the last parameters, which it does not need. Every ABI allows that. */
static void register_callbacks(uint64_t id)
{
#define CHOOSE(name)                                                                               \
    (qemu_plugin_version < QEMU_DATA_VERSION ? (qemu_callback)name##_with_id                       \
                                             : (qemu_callback)st_plugin_##name)
    qemu_plugin_register_vcpu_init_cb(id, CHOOSE(on_start), NULL);
    qemu_plugin_register_vcpu_idle_cb(id, CHOOSE(on_wait), NULL);
    qemu_plugin_register_vcpu_syscall_cb(id, CHOOSE(on_syscall), NULL);
    qemu_plugin_register_vcpu_tb_trans_cb(id, CHOOSE(on_translation), NULL);
#undef CHOOSE
}

int qemu_plugin_install(uint64_t id, const struct qemu_info *info, int argc, char **argv)
{
    (void)argc;
    (void)argv;
    close(ST_QEMU_MEMORY_FD); /* the program must find neither open */
    close(ST_QEMU_PLUGIN_FD);
    if (st_plugin.shared == MAP_FAILED || pthread_atfork(NULL, NULL, leave_recording) != 0) {
        return -1;
    }
    madvise(st_plugin.shared, sizeof *st_plugin.shared, MADV_DONTDUMP);

    st_plugin.version = info->version;
    st_plugin.is_system = info->is_system;
    register_callbacks(id);
    st_plugin.shared->state = ST_PLUGIN_RUNNING;
    return 0;
}
