//! One task on the smallest executor, for stepping through in a debugger.
//! In its second round, the argument "hang" makes it stop for good, and "exec" run `echo`.

use std::future::Future;
use std::os::unix::process::CommandExt;
use std::pin::{pin, Pin};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};

static POLLS: AtomicU64 = AtomicU64::new(0);

struct Yield(bool);

impl Future for Yield {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<()> {
        match std::mem::replace(&mut self.0, true) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }
}

#[inline(never)]
fn report(round: u32, polls: u64) {
    println!("round {round} after {polls} polls"); // @report
}

async fn step(round: u32) {
    Yield(false).await; // @step_yields
    Yield(false).await;
    report(round, POLLS.load(Relaxed)); // @step_reports
}

async fn run() {
    for round in 1..=5 {
        step(round).await; // @run
    }
}

fn main() {
    let mut task = pin!(run());
    let mut context = Context::from_waker(Waker::noop());
    loop {
        POLLS.fetch_add(1, Relaxed);
        let result = task.as_mut().poll(&mut context); // @poll
        if result.is_ready() { // @polled
            break;
        }
        if POLLS.load(Relaxed) == 3 {
            match std::env::args().nth(1).as_deref() {
                Some("hang") => loop {
                    println!("hanging");
                    std::thread::park();
                },
                Some("exec") => panic!("{}", std::process::Command::new("echo").arg("replaced").exec()),
                _ => {}
            }
        }
    }
    println!("arguments {:?} {:?}", std::env::args().skip(1).collect::<Vec<_>>(), std::env::var("NOTE"));
}
