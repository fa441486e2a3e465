/* The fields of the kernel's structs that we read. libbpf finds where the running kernel has them.
 */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define TASK_RUNNING 0
#define TASK_WAKING 0x200
#define PF_KTHREAD 0x200000

#ifdef __bpf__ /* the linter reads these files as the host's */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
#define HAS_FIELD(field) bpf_core_field_exists(field)
#else
#define HAS_FIELD(field) (sizeof(field) > 0)
#endif

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct mm_struct {
    unsigned long start_brk;
    unsigned long brk;
    unsigned long start_stack;
};

struct vm_area_struct {
    unsigned long vm_start;
    unsigned long vm_end;
};

struct kernfs_node {
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

/* Each machine has one of these for the thread pointer, or keeps it in struct pt_regs. */
struct thread_struct {
    unsigned long fsbase;
    struct {
        unsigned long tp_value;
    } uw;
};

struct pt_regs {
    unsigned long orig_ax; /* x86: the system call's number, or -1 in an interrupt */
    unsigned long tp;
};

struct task_struct {
    unsigned int __state; /* NOLINT(bugprone-reserved-identifier,cert-dcl*): the kernel's name */
    unsigned int flags;
    int on_cpu;
    int exit_state;
    int pid;
    int tgid;
    void *stack;
    unsigned long nvcsw;
    unsigned long nivcsw;
    struct mm_struct *mm;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct css_set *cgroups;
    int *clear_child_tid;
    unsigned long sas_ss_sp;
    unsigned long sas_ss_size;
    struct thread_struct thread;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#ifdef __bpf__
#pragma clang attribute pop
#endif

/* For what the verifier cannot follow by itself. */
#define READ(field)                                                                                \
    ({                                                                                             \
        __typeof__(field) value_;                                                                  \
        bpf_probe_read_kernel(&value_, sizeof value_, &(field));                                   \
        value_;                                                                                    \
    })

#define WORD sizeof(__u64)
