/* Which threads are sampled, and their numbers as the profiler sees them. */
#pragma once

#include "tools/profile/bpf/maps.h"

#define MAX_NAMESPACE_LEVEL 32
#define MAX_CGROUP_LEVEL 32

/* These are global, so that the verifier goes through each once and not for each call. */
int number_in_namespace(__u64 task_addr, __u32 pid_namespace);
int is_in_cgroup(__u64 task_addr, __u64 id);

/* 0 if the task is outside. */
__noinline int number_in_namespace(__u64 task_addr, __u32 pid_namespace)
{
    struct pid *pid = READ(((struct task_struct *)task_addr)->thread_pid);
    __u32 deepest = READ(pid->level);
    struct upid *number = pid->numbers;
    for (__u32 level = 0; level <= MAX_NAMESPACE_LEVEL && level <= deepest; level++) {
        struct pid_namespace *space = READ(number->ns);
        if (READ(space->ns.inum) == pid_namespace) {
            return READ(number->nr);
        }
        number = (void *)number + sizeof *number;
    }
    return 0;
}

__noinline int is_in_cgroup(__u64 task_addr, __u64 id)
{
    struct css_set *set = READ(((struct task_struct *)task_addr)->cgroups);
    struct cgroup *group = READ(set->dfl_cgrp);
    for (int level = 0; level < MAX_CGROUP_LEVEL && group; level++) {
        struct kernfs_node *folder = READ(group->kn);
        if (READ(folder->id) == id) {
            return 1;
        }
        struct cgroup_subsys_state *parent = READ(group->self.parent);
        group = parent ? READ(parent->cgroup) : 0;
    }
    return 0;
}

/* A pointer as a plain number, which is all that a global function may take of a task. */
static __always_inline __u64 address_of(const void *pointer)
{
    __u64 address;
    bpf_probe_read_kernel(&address, sizeof address, (const void *)&pointer);
    return address;
}

static __always_inline __u32 thread_of(struct task_struct *task, const struct st_bpf_state *shared)
{
    return (__u32)(shared->is_outermost
                       ? task->pid
                       : number_in_namespace(address_of(task), shared->pid_namespace));
}

static __always_inline __u32 process_of(struct task_struct *task, const struct st_bpf_state *shared)
{
    return (__u32)(shared->is_outermost ? task->tgid
                                        : number_in_namespace(address_of(task->group_leader),
                                                              shared->pid_namespace));
}

static __always_inline __u64 *word_of(struct st_bpf_state *shared, __u32 pid)
{
    return &shared->followed[pid % ST_BPF_MAX_PIDS / 64];
}

static __always_inline int is_listed(struct st_bpf_state *shared, __u32 pid)
{
    return (int)(*word_of(shared, pid) >> pid % 64 & 1);
}

/* The task's process if the task is to be sampled, else 0. */
static __always_inline __u32 followed_process(struct task_struct *task, struct st_bpf_state *shared)
{
    __u32 pid = process_of(task, shared);
    if (!pid || (shared->subject == ST_BPF_PROCESSES && !is_listed(shared, pid)) ||
        (shared->subject == ST_BPF_CGROUP && !is_in_cgroup(address_of(task), shared->cgroup))) {
        return 0;
    }
    return shared->only_tid && thread_of(task, shared) != shared->only_tid ? 0 : pid;
}

static __always_inline int has_user_space(struct task_struct *task)
{
    return task->mm && !(task->flags & PF_KTHREAD);
}
