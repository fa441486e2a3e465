//! All tasks, in a list whose links are raw pointers in the tasks themselves.

use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use super::Task;

#[derive(Default)]
pub struct Link(AtomicPtr<Task>);

static HEAD: Link = Link(AtomicPtr::new(core::ptr::null_mut()));

/// Only one hart at a time spawns tasks.
pub(super) fn add(task: Arc<Task>) {
    task.next.0.store(HEAD.0.load(SeqCst), SeqCst);
    HEAD.0.store(Arc::into_raw(task).cast_mut(), SeqCst);
}

pub(super) fn poll_counts() -> Vec<usize> {
    let follow = |link: &Link| unsafe { link.0.load(SeqCst).as_ref() };
    let tasks = core::iter::successors(follow(&HEAD), |task| follow(&task.next));
    let mut counts: Vec<usize> = tasks.map(|task| task.polls.load(SeqCst)).collect();
    counts.reverse();
    counts
}
