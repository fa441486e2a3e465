//! Runs tasks on all harts, from one queue.

use alloc::{boxed::Box, collections::VecDeque, sync::Arc, task::Wake};
use core::future::Future;
use core::pin::Pin;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use core::task::{Context, Poll, Waker};

use crate::lock::Lock;
use crate::machine;

#[cfg_attr(feature = "intrusive", path = "executor/intrusive.rs")]
#[cfg_attr(not(feature = "intrusive"), path = "executor/owned.rs")]
mod all_tasks;

struct Task {
    future: Lock<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>,
    polls: AtomicUsize,
    #[cfg(feature = "intrusive")]
    next: all_tasks::Link,
}

static READY: Lock<VecDeque<Arc<Task>>> = Lock::new(VecDeque::new());

/// The polls that are queued or under way.
static BUSY: AtomicUsize = AtomicUsize::new(0);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        BUSY.fetch_add(1, SeqCst);
        READY.with(|ready| ready.push_back(self));
    }
}

impl Task {
    fn poll(self: &Arc<Self>) {
        let waker = Waker::from(self.clone());
        self.future.with(|slot| {
            if let Some(future) = slot {
                self.polls.fetch_add(1, SeqCst);
                if future
                    .as_mut()
                    .poll(&mut Context::from_waker(&waker))
                    .is_ready()
                {
                    *slot = None;
                }
            }
        });
    }
}

pub fn spawn(future: impl Future<Output = ()> + Send + 'static) {
    let task = Arc::new(Task {
        future: Lock::new(Some(Box::pin(future))),
        polls: AtomicUsize::new(0),
        #[cfg(feature = "intrusive")]
        next: all_tasks::Link::default(),
    });
    all_tasks::add(task.clone());
    task.wake();
}

pub fn run() -> ! {
    loop {
        let Some(task) = READY.with(VecDeque::pop_front) else {
            machine::nap();
            continue;
        };
        task.poll();
        if BUSY.fetch_sub(1, SeqCst) == 1 {
            crate::report_idle();
        }
    }
}

/// For each task, in the order in which they were spawned.
pub fn poll_counts() -> impl Iterator<Item = usize> {
    all_tasks::poll_counts().into_iter()
}

pub struct Yield {
    has_yielded: bool,
}

/// Goes to the back of the queue.
pub fn yield_now() -> Yield {
    Yield { has_yielded: false }
}

impl Future for Yield {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        if self.has_yielded {
            return Poll::Ready(());
        }
        self.has_yielded = true;
        context.waker().wake_by_ref();
        Poll::Pending
    }
}
