/*
 * The part of QEMU's plugin interface that we use, as its versions 1 to 7 have it. Distributions
 * ship no header for it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

struct qemu_plugin_tb;
struct qemu_plugin_insn;
struct qemu_plugin_hwaddr;

struct qemu_info {
    const char *target_name;
    int oldest_version;
    int version;
    bool is_system;
};

#define QEMU_NO_REGISTERS 0
#define QEMU_LOADS_AND_STORES 3

/* What a plugin defines. */
extern int qemu_plugin_version;
int qemu_plugin_install(uint64_t id, const struct qemu_info *info, int argc, char **argv);

/*
 * Before version 7, these callbacks get the plugin's id first, and QEMU ignores `data`. From then
 * on they get `data` last, and older plugins are refused.
 */
#define QEMU_DATA_VERSION 7
typedef void (*qemu_callback)(void);
void qemu_plugin_register_vcpu_init_cb(uint64_t id, qemu_callback callback, void *data);
void qemu_plugin_register_vcpu_idle_cb(uint64_t id, qemu_callback callback, void *data);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, qemu_callback callback, void *data);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, qemu_callback callback, void *data);

typedef void qemu_execution_callback(unsigned vcpu, void *data);
typedef void qemu_access_callback(unsigned vcpu, uint32_t access, uint64_t address, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_plugin_insn *instruction,
                                            qemu_execution_callback *callback, int registers,
                                            void *data);
void qemu_plugin_register_vcpu_mem_cb(struct qemu_plugin_insn *instruction,
                                      qemu_access_callback *callback, int registers, int directions,
                                      void *data);

size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *tb);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *tb, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *instruction);
void *qemu_plugin_insn_haddr(const struct qemu_plugin_insn *instruction);
size_t qemu_plugin_insn_size(const struct qemu_plugin_insn *instruction);

/* One function has two types: from version 3 on, it copies the bytes. */
#define QEMU_COPYING_VERSION 3
const void *
qemu_find_bytes(const struct qemu_plugin_insn *instruction) __asm__("qemu_plugin_insn_data");
typedef size_t qemu_copy_bytes(const struct qemu_plugin_insn *instruction, void *to, size_t size);

unsigned qemu_plugin_mem_size_shift(uint32_t access);
bool qemu_plugin_mem_is_store(uint32_t access);
struct qemu_plugin_hwaddr *qemu_plugin_get_hwaddr(uint32_t access, uint64_t address);
bool qemu_plugin_hwaddr_is_io(const struct qemu_plugin_hwaddr *place);

/* Version 2 removed this, so it tells which version to declare before QEMU asks. */
__attribute__((weak)) int qemu_plugin_n_max_vcpus(void);

#pragma GCC visibility pop
