//! QEMU's machine, where a real probe has a chip at the end of its wires.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

pub struct Chip(BufReader<UnixStream>);

impl Chip {
    /// Connecting halts it.
    pub fn connect(path: &str) -> Self {
        let mut chip = Chip(BufReader::new(UnixStream::connect(path).unwrap()));
        chip.send("qXfer:features:read:target.xml:0,400"); // this makes it answer `p`
        while !chip.receive().starts_with('l') {}
        chip
    }

    pub fn send(&mut self, body: &str) {
        let sum = body.bytes().fold(0, u8::wrapping_add);
        let packet = format!("${body}#{sum:02x}");
        self.0.get_mut().write_all(packet.as_bytes()).unwrap();
    }

    pub fn receive(&mut self) -> String {
        let mut body = Vec::new();
        self.0.skip_until(b'$').unwrap();
        self.0.read_until(b'#', &mut body).unwrap();
        self.0.read_exact(&mut [0; 2]).unwrap();
        body.pop();
        String::from_utf8(body).unwrap()
    }

    pub fn ask(&mut self, request: &str) -> String {
        self.send(request);
        self.receive()
    }

    /// None if it refuses.
    pub fn read(&mut self, request: &str) -> Option<Vec<u8>> {
        let digits = self.ask(request);
        let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
        (0..digits.len()).step_by(2).map(byte).collect()
    }

    /// Whether it reports a stop within a moment.
    pub fn has_stopped(&mut self) -> bool {
        let moment = Duration::from_millis(1);
        self.0.get_ref().set_read_timeout(Some(moment)).unwrap();
        while self.0.fill_buf().is_ok_and(|bytes| bytes[0] == b'+') {
            self.0.consume(1);
        }
        self.0.get_ref().set_read_timeout(None).unwrap();
        !self.0.buffer().is_empty() && !self.receive().is_empty()
    }

    pub fn halt(&mut self) {
        self.0.get_mut().write_all(b"\x03").unwrap();
        self.receive();
    }
}
