//! A user process, and the future that runs it and serves its system calls.

use alloc::{boxed::Box, string::String, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::executor::yield_now;
use crate::lock::Lock;
use crate::paging::{AddressSpace, READ, WRITE};
use crate::pipe::{Pipe, PipeEvent};
use crate::{machine, println};

core::arch::global_asm!(include_str!("switch.s"), WORD = const size_of::<usize>());

extern "C" {
    fn switch_to_user(frame: &mut TrapFrame);
}

const SP: usize = 2;
const A0: usize = 10;
const A7: usize = 17;
const USER_CALL: isize = 8;
const TIME_SLICE_MS: usize = 50;

static SWITCHES: AtomicUsize = AtomicUsize::new(0);

/// Into user mode and out of it.
pub fn switch_count() -> usize {
    SWITCHES.load(Relaxed)
}

#[derive(Default)]
#[repr(C)]
struct TrapFrame {
    x: [usize; 32],
    pc: usize,
}

pub struct Process {
    space: AddressSpace,
    frame: Box<TrapFrame>,
    pipes: Vec<Lock<Pipe>>,
}

impl Process {
    pub fn new(space: AddressSpace, entry: usize, stack: usize) -> Self {
        let mut frame = Box::<TrapFrame>::default();
        frame.pc = entry;
        frame.x[SP] = stack;
        Process {
            space,
            frame,
            pipes: Vec::new(),
        }
    }

    /// Runs the user's code, and returns the cause of its next trap.
    fn enter(&mut self) -> isize {
        machine::start_timer(TIME_SLICE_MS);
        let kernel = machine::set_satp(self.space.satp());
        unsafe { switch_to_user(&mut self.frame) };
        machine::set_satp(kernel);
        SWITCHES.fetch_add(2, Relaxed);
        machine::trap_cause()
    }

    fn print(&mut self, start: usize, length: usize) -> Option<usize> {
        let bytes =
            (start..start.checked_add(length)?).map(|at| self.space.user_byte(at, READ).copied());
        let text: Vec<u8> = bytes.collect::<Option<_>>()?;
        machine::print(format_args!("{}", String::from_utf8_lossy(&text)));
        Some(length)
    }

    /// Moves bytes between the user and a pipe, until it is full or empty.
    fn transfer(
        &mut self,
        [pipe, start, length]: [usize; 3],
        access: usize,
        action: fn(&mut Pipe, &mut u8) -> Option<()>,
    ) -> Option<usize> {
        let pipe = self.pipes.get(pipe)?;
        for done in 0..length {
            let byte = self.space.user_byte(start.checked_add(done)?, access)?;
            if pipe.with(|pipe| action(pipe, byte)).is_none() {
                return Some(done);
            }
        }
        Some(length)
    }
}

async fn system_call(process: &mut Process, number: usize) -> Option<usize> {
    let arguments = [0, 1, 2].map(|index| process.frame.x[A0 + index]);
    match number {
        abi::PRINT => process.print(arguments[0], arguments[1]),
        abi::PIPE => {
            process.pipes.push(Lock::new(Pipe::default()));
            Some(process.pipes.len() - 1)
        }
        abi::READ => process.transfer(arguments, WRITE, Pipe::read),
        abi::WRITE => process.transfer(arguments, READ, Pipe::write),
        abi::WAIT => {
            let pipe = process.pipes.get(arguments[0])?;
            let events = arguments[1];
            PipeEvent { pipe, events }.await;
            Some(0)
        }
        _ => None,
    }
}

pub async fn run_process(mut process: Process) {
    loop {
        match (process.enter(), process.frame.x[A7]) {
            (USER_CALL, abi::EXIT) => return,
            (USER_CALL, number) => {
                let result = system_call(&mut process, number).await;
                process.frame.x[A0] = result.unwrap_or(abi::FAILED);
                process.frame.pc += 4;
            }
            (..0, _) => {} // the timer: its turn is over
            (cause, _) => return println!("kernel: fault {cause} at {:#x}", process.frame.pc),
        }
        yield_now().await;
    }
}

#[cfg(feature = "table")]
pub mod table;
#[cfg(feature = "threads")]
pub mod threads;
