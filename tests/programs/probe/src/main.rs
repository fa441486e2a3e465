//! `probe CHIP_SOCKET SOCKET BREAKPOINTS` serves a Cortex-M as a board's debug probe does.
//!
//! It has only a few hardware breakpoints, which outlast a connection. It halts the chip for each
//! client, and does not resume it on a detach. After each client it prints how that has left it.

mod chip;

use std::io::{ErrorKind, Read};
use std::num::NonZeroUsize;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use chip::Chip;
use gdbstub::arch::{Arch, Registers};
use gdbstub::common::{Signal, Tid};
use gdbstub::stub::state_machine::GdbStubStateMachine as State;
use gdbstub::stub::{GdbStub, MultiThreadStopReason as Stop};
use gdbstub::target::ext::base::single_register_access::*;
use gdbstub::target::ext::base::{multithread::*, BaseOps};
use gdbstub::target::ext::breakpoints::*;
use gdbstub::target::ext::memory_map::{MemoryMap, MemoryMapOps};
use gdbstub::target::{Target, TargetError, TargetResult};

const CORE: Tid = NonZeroUsize::MIN;
const PC: usize = 15;
const XPSR: usize = 16;
const QEMU_XPSR: usize = 25;
const MEMORY_MAP: &str = r#"<memory-map><memory type="rom" start="0" length="0x40000"/>
<memory type="ram" start="0x20000000" length="0x10000"/></memory-map>"#;

#[derive(Clone, Debug, Default, PartialEq)]
struct Block(Vec<u8>);

impl Registers for Block {
    type ProgramCounter = u32;

    fn pc(&self) -> u32 {
        u32::from_le_bytes(self.0[4 * PC..][..4].try_into().unwrap())
    }

    fn gdb_serialize(&self, write: impl FnMut(Option<u8>)) {
        self.0.iter().copied().map(Some).for_each(write);
    }

    fn gdb_deserialize(&mut self, _: &[u8]) -> Result<(), ()> {
        Err(())
    }
}

#[derive(Debug)]
struct Number(usize);

impl gdbstub::arch::RegId for Number {
    fn from_raw_id(id: usize) -> Option<(Self, Option<NonZeroUsize>)> {
        (id <= XPSR).then_some((Number(id), NonZeroUsize::new(4)))
    }
}

enum CortexM {}

impl Arch for CortexM {
    type Usize = u32;
    type Registers = Block;
    type BreakpointKind = usize;
    type RegId = Number;

    fn target_description_xml() -> Option<&'static str> {
        let names = "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 sp lr pc xpsr".split(' ');
        let registers: String = names
            .map(|it| format!("<reg name='{it}' bitsize='32'/>"))
            .collect();
        let feature = format!("<feature name='org.gnu.gdb.arm.m-profile'>{registers}</feature>");
        Some(format!("<target><architecture>armv7</architecture>{feature}</target>").leak())
    }
}

struct Probe {
    chip: Chip,
    breakpoints: Vec<u32>,
    most_breakpoints: usize,
    is_running: bool,
    steps: bool,
    bytes_read: usize,
}

impl Probe {
    fn halt(&mut self) {
        if std::mem::take(&mut self.is_running) {
            self.chip.halt();
        }
    }

    fn register(&mut self, number: usize) -> Vec<u8> {
        let number = if number == XPSR { QEMU_XPSR } else { number };
        self.chip.read(&format!("p{number:x}")).unwrap()
    }
}

impl Target for Probe {
    type Arch = CortexM;
    type Error = ();

    fn base_ops(&mut self) -> BaseOps<'_, CortexM, ()> {
        BaseOps::MultiThread(self)
    }

    fn support_breakpoints(&mut self) -> Option<BreakpointsOps<'_, Self>> {
        Some(self)
    }

    fn support_memory_map(&mut self) -> Option<MemoryMapOps<'_, Self>> {
        Some(self)
    }

    fn guard_rail_implicit_sw_breakpoints(&self) -> bool {
        true
    }
}

impl MemoryMap for Probe {
    fn memory_map_xml(&self, at: u64, most: usize, to: &mut [u8]) -> TargetResult<usize, Self> {
        let mut rest = MEMORY_MAP.as_bytes().get(at as usize..).unwrap_or_default();
        let most = most.min(to.len());
        Ok(rest.read(&mut to[..most]).unwrap())
    }
}

impl MultiThreadBase for Probe {
    fn read_registers(&mut self, block: &mut Block, _: Tid) -> TargetResult<(), Self> {
        block.0 = self.chip.read("g").unwrap()[..4 * XPSR].to_vec();
        block.0.extend(self.register(XPSR));
        Ok(())
    }

    fn write_registers(&mut self, _: &Block, _: Tid) -> TargetResult<(), Self> {
        Err(TargetError::NonFatal)
    }

    fn read_addrs(&mut self, at: u32, to: &mut [u8], _: Tid) -> TargetResult<usize, Self> {
        let bytes = self.chip.read(&format!("m{at:x},{:x}", to.len()));
        to.copy_from_slice(&bytes.ok_or(TargetError::NonFatal)?);
        self.bytes_read += to.len();
        Ok(to.len())
    }

    fn write_addrs(&mut self, _: u32, _: &[u8], _: Tid) -> TargetResult<(), Self> {
        Err(TargetError::NonFatal)
    }

    fn list_active_threads(&mut self, add: &mut dyn FnMut(Tid)) -> Result<(), ()> {
        add(CORE);
        Ok(())
    }

    fn support_resume(&mut self) -> Option<MultiThreadResumeOps<'_, Self>> {
        Some(self)
    }

    fn support_single_register_access(&mut self) -> Option<SingleRegisterAccessOps<'_, Tid, Self>> {
        Some(self)
    }
}

impl SingleRegisterAccess<Tid> for Probe {
    fn read_register(&mut self, _: Tid, which: Number, to: &mut [u8]) -> TargetResult<usize, Self> {
        to.copy_from_slice(&self.register(which.0));
        Ok(to.len())
    }

    fn write_register(&mut self, _: Tid, _: Number, _: &[u8]) -> TargetResult<(), Self> {
        Err(TargetError::NonFatal)
    }
}

impl MultiThreadResume for Probe {
    /// It steps off a breakpoint by itself, and so passes one that it was halted at unseen.
    fn resume(&mut self) -> Result<(), ()> {
        self.chip.ask("s");
        self.is_running = !self.steps;
        if self.is_running {
            self.chip.send("c");
        }
        Ok(())
    }

    fn clear_resume_actions(&mut self) -> Result<(), ()> {
        self.steps = false;
        Ok(())
    }

    fn set_resume_action_continue(&mut self, _: Tid, _: Option<Signal>) -> Result<(), ()> {
        Ok(())
    }

    fn support_single_step(&mut self) -> Option<MultiThreadSingleStepOps<'_, Self>> {
        Some(self)
    }
}

impl MultiThreadSingleStep for Probe {
    fn set_resume_action_step(&mut self, _: Tid, _: Option<Signal>) -> Result<(), ()> {
        self.steps = true;
        Ok(())
    }
}

impl Breakpoints for Probe {
    fn support_hw_breakpoint(&mut self) -> Option<HwBreakpointOps<'_, Self>> {
        Some(self)
    }
}

impl HwBreakpoint for Probe {
    fn add_hw_breakpoint(&mut self, at: u32, _: usize) -> TargetResult<bool, Self> {
        if self.breakpoints.contains(&at) {
            return Ok(true);
        }
        if self.breakpoints.len() == self.most_breakpoints {
            return Err(TargetError::NonFatal);
        }
        self.breakpoints.push(at);
        Ok(self.chip.ask(&format!("Z1,{at:x},2")) == "OK")
    }

    fn remove_hw_breakpoint(&mut self, at: u32, _: usize) -> TargetResult<bool, Self> {
        self.breakpoints.retain(|it| *it != at);
        Ok(self.chip.ask(&format!("z1,{at:x},2")) == "OK")
    }
}

/// Until the client leaves, or the crate ends the session.
fn serve(probe: &mut Probe, mut client: UnixStream) -> Option<()> {
    client
        .set_read_timeout(Some(Duration::from_millis(1)))
        .ok()?;
    let stub = GdbStub::new(client.try_clone().ok()?);
    let mut state = stub.run_state_machine(probe).ok()?;
    let mut next_byte = move || {
        let mut byte = [0];
        match client.read_exact(&mut byte) {
            Ok(()) => Some(Some(byte[0])),
            Err(error) => (error.kind() == ErrorKind::WouldBlock).then_some(None),
        }
    };

    loop {
        state = match state {
            State::Idle(stub) => match next_byte()? {
                Some(byte) => stub.incoming_data(probe, byte).ok()?,
                None => stub.into(),
            },
            State::Running(stub) => match next_byte()? {
                Some(byte) => stub.incoming_data(probe, byte).ok()?,
                None if probe.steps || probe.chip.has_stopped() => {
                    probe.is_running = false;
                    let stop = if probe.steps {
                        Stop::DoneStep
                    } else {
                        Stop::HwBreak(CORE)
                    };
                    stub.report_stop(probe, stop).ok()?
                }
                None => stub.into(),
            },
            State::CtrlCInterrupt(stub) => {
                probe.halt();
                let stop = Stop::Signal(Signal::SIGINT);
                stub.interrupt_handled(probe, Some(stop)).ok()?
            }
            State::Disconnected(_) => return None,
        };
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let listener = UnixListener::bind(&arguments[2]).unwrap();
    let mut probe = Probe {
        chip: Chip::connect(&arguments[1]),
        breakpoints: Vec::new(),
        most_breakpoints: arguments[3].parse().unwrap(),
        is_running: false,
        steps: false,
        bytes_read: 0,
    };
    println!("listening");

    for client in listener.incoming() {
        probe.halt();
        serve(&mut probe, client.unwrap());
        let state = if probe.is_running {
            "running"
        } else {
            "halted"
        };
        let bytes = std::mem::take(&mut probe.bytes_read);
        println!("{state} {} {bytes}", probe.breakpoints.len());
    }
}
