//! All tasks, in a vector that owns them.

use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::Ordering::SeqCst;

use super::Task;
use crate::lock::Lock;

static TASKS: Lock<Vec<Arc<Task>>> = Lock::new(Vec::new());

pub(super) fn add(task: Arc<Task>) {
    TASKS.with(|tasks| tasks.push(task));
}

pub(super) fn poll_counts() -> Vec<usize> {
    TASKS.with(|tasks| tasks.iter().map(|task| task.polls.load(SeqCst)).collect())
}
