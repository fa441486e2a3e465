//! What user programs share: system calls, an async pipe and an executor.
#![no_std]

use core::fmt::{self, Write};
use core::future::Future;
use core::pin::Pin;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use core::task::{Context, Poll, Waker};

fn system_call(number: usize, [mut a0, a1, a2]: [usize; 3]) -> usize {
    unsafe { core::arch::asm!("ecall", inout("a0") a0, in("a1") a1, in("a2") a2, in("a7") number) };
    assert!(a0 != abi::FAILED, "system call {number} failed");
    a0
}

pub fn exit() -> ! {
    loop {
        system_call(abi::EXIT, [0; 3]);
    }
}

struct Line {
    bytes: [u8; 120],
    length: usize,
}

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = self.bytes.get_mut(self.length..self.length + text.len());
        room.ok_or(fmt::Error)?.copy_from_slice(text.as_bytes());
        self.length += text.len();
        Ok(())
    }
}

/// One call prints the whole line, so that those of several processes do not mix.
pub fn print_line(text: fmt::Arguments) {
    let mut line = Line {
        bytes: [0; 120],
        length: 0,
    };
    let _ = writeln!(line, "{text}");
    system_call(abi::PRINT, [line.bytes.as_ptr() as usize, line.length, 0]);
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    print_line(format_args!("{info}"));
    exit()
}

/// What the pending futures wait for. A program has only one pipe.
static WANTED: AtomicUsize = AtomicUsize::new(0);

/// Gives way to the executor, which sleeps until the event holds.
struct Readiness {
    event: Option<usize>,
}

impl Future for Readiness {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<()> {
        let Some(event) = self.event.take() else {
            return Poll::Ready(());
        };
        WANTED.fetch_or(event, Relaxed);
        Poll::Pending
    }
}

#[derive(Clone, Copy)]
pub struct Pipe(usize);

impl Pipe {
    pub fn open() -> Self {
        Pipe(system_call(abi::PIPE, [0; 3]))
    }

    /// Returns how many bytes it has read: one at least.
    pub async fn read(self, to: &mut [u8]) -> usize {
        loop {
            match system_call(abi::READ, [self.0, to.as_mut_ptr() as usize, to.len()]) {
                0 => {
                    Readiness {
                        event: Some(abi::READABLE),
                    }
                    .await
                }
                count => return count,
            }
        }
    }

    pub async fn write(self, mut from: &[u8]) {
        while !from.is_empty() {
            match system_call(abi::WRITE, [self.0, from.as_ptr() as usize, from.len()]) {
                0 => {
                    Readiness {
                        event: Some(abi::WRITABLE),
                    }
                    .await
                }
                count => from = &from[count..],
            }
        }
    }
}

pub struct Task<'a> {
    name: &'static str,
    future: Option<Pin<&'a mut dyn Future<Output = ()>>>,
    polls: usize,
}

impl<'a> Task<'a> {
    pub fn new(name: &'static str, future: Pin<&'a mut dyn Future<Output = ()>>) -> Self {
        Task {
            name,
            future: Some(future),
            polls: 0,
        }
    }

    fn poll(&mut self) {
        if let Some(future) = &mut self.future {
            self.polls += 1;
            if future
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_ready()
            {
                self.future = None;
            }
        }
    }
}

/// Polls the tasks in turn until all have finished. Once one has, it tells the counts at each round.
pub fn run(pipe: Pipe, tasks: &mut [Task]) -> ! {
    loop {
        tasks.iter_mut().for_each(Task::poll);
        if tasks.iter().any(|task| task.future.is_none()) {
            for Task { name, polls, .. } in tasks.iter() {
                print_line(format_args!("{name} was polled {polls} times"));
            }
        }
        match WANTED.swap(0, Relaxed) {
            0 => exit(),
            events => system_call(abi::WAIT, [pipe.0, events, 0]),
        };
    }
}
