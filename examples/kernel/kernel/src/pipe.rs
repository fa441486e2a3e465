//! A short queue of bytes, and a future that waits on it.

use alloc::{collections::VecDeque, vec::Vec};
use core::future::Future;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use crate::lock::Lock;

const CAPACITY: usize = 4;

#[derive(Default)]
pub struct Pipe {
    bytes: VecDeque<u8>,
    sleepers: Vec<Waker>,
}

impl Pipe {
    fn events(&self) -> usize {
        let readable = if self.bytes.is_empty() {
            0
        } else {
            abi::READABLE
        };
        let writable = if self.bytes.len() == CAPACITY {
            0
        } else {
            abi::WRITABLE
        };
        readable | writable
    }

    pub fn read(&mut self, to: &mut u8) -> Option<()> {
        *to = self.bytes.pop_front()?;
        self.sleepers.drain(..).for_each(Waker::wake);
        Some(())
    }

    pub fn write(&mut self, from: &mut u8) -> Option<()> {
        (self.bytes.len() < CAPACITY).then(|| self.bytes.push_back(*from))?;
        self.sleepers.drain(..).for_each(Waker::wake);
        Some(())
    }
}

/// Is ready once one of the events holds.
pub struct PipeEvent<'a> {
    pub pipe: &'a Lock<Pipe>,
    pub events: usize,
}

impl Future for PipeEvent<'_> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        self.pipe.with(|pipe| {
            if pipe.events() & self.events != 0 {
                return Poll::Ready(());
            }
            pipe.sleepers.push(context.waker().clone());
            Poll::Pending
        })
    }
}
