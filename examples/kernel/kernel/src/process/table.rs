//! Processes that no future owns: each runs until it must wait, and then sleeps in a table.

use alloc::vec::Vec;
use core::future::Future;
use core::pin::pin;
use core::task::{Context, Poll, Waker};

use super::{system_call, Process, A0, A7, USER_CALL};
use crate::lock::Lock;
use crate::{loader, println};

static PROCESSES: Lock<Vec<Process>> = Lock::new(Vec::new());

/// False if the process has to wait.
fn take_turn(process: &mut Process) -> bool {
    if process.enter() != USER_CALL {
        return true;
    }
    let number = process.frame.x[A7];
    let mut context = Context::from_waker(Waker::noop());
    let Poll::Ready(result) = pin!(system_call(process, number)).poll(&mut context) else {
        return false;
    };
    process.frame.x[A0] = result.unwrap_or(abi::FAILED);
    process.frame.pc += 4;
    true
}

pub async fn init() {
    for image in loader::images() {
        let mut process = loader::load(image);
        while take_turn(&mut process) {}
        println!("kernel: asleep with satp {:#x}", process.space.satp());
        PROCESSES.with(|table| table.push(process));
    }
}
