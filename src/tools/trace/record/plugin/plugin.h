/* The parts of the plugin, which runs inside QEMU and on its threads. */
#pragma once

#include <pthread.h>

#include "tools/trace/record/plugin/qemu.h"
#include "tools/trace/record/protocol.h"

struct st_plugin {
    struct st_shared *shared;
    int version;
    bool is_system;
    bool is_forked; /* a child of the traced program, which is not recorded */
    uint32_t threads;
    pthread_mutex_t lock; /* guards the queue, the definitions and `threads` */
};

extern struct st_plugin st_plugin __attribute__((visibility("hidden")));

/* Tells the recorder why the plugin cannot go on, and waits for it to end QEMU. */
_Noreturn void st_plugin_give_up(enum st_plugin_state why);

/* Their data is the event, less what is known only as the code runs. */
qemu_execution_callback st_plugin_on_piece;
qemu_access_callback st_plugin_on_access;

void st_plugin_on_start(unsigned vcpu);
void st_plugin_on_wait(unsigned vcpu);
void st_plugin_on_syscall(unsigned vcpu, int64_t number);
void st_plugin_on_translation(struct qemu_plugin_tb *tb);
