//! The system calls. The number goes in a7, the arguments in a0 to a2, and the result in a0.
#![no_std]

/// Ends the program.
pub const EXIT: usize = 0;
/// (bytes, length): writes to the console.
pub const PRINT: usize = 1;
/// Makes a pipe, and returns its number.
pub const PIPE: usize = 2;
/// (pipe, bytes, length): returns how many were read, which is 0 if the pipe is empty.
pub const READ: usize = 3;
/// (pipe, bytes, length): returns how many were written, which is 0 if the pipe is full.
pub const WRITE: usize = 4;
/// (pipe, events): sleeps until one of the events below holds.
pub const WAIT: usize = 5;

pub const READABLE: usize = 1;
pub const WRITABLE: usize = 2;

/// The result of a call with a wrong number or argument.
pub const FAILED: usize = usize::MAX;
