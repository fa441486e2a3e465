//! Drives `blazesym` on a live target: `peer-blazesym-live cold|warm PID|kernel BATCH < ADDRESSES`.
//!
//! It gets its fastest options: mappings are cached and never checked again, files are never
//! reloaded, and it looks for no perf map and no vmlinux.

use std::error::Error;
use std::hint::black_box;
use std::io::Write;

use blazesym::symbolize::cache::{self, Cache};
use blazesym::symbolize::source::{Kernel, Process, Source};
use blazesym::symbolize::{Input, Symbolizer};
use blazesym::{MaybeDefault, Pid};
use symtrail_bench_peers::{output, read_addresses, report_warm};

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().collect();
    let [_, mode, target, batch] = args.as_slice() else {
        return Err("usage: peer-blazesym-live cold|warm PID|kernel BATCH < ADDRESSES".into());
    };
    let batch: usize = batch.parse()?;
    let addresses = read_addresses();

    let symbolizer = Symbolizer::builder().enable_auto_reload(false).build();
    let source = if target == "kernel" {
        Source::Kernel(Kernel {
            vmlinux: MaybeDefault::None,
            ..Kernel::default()
        })
    } else {
        let pid = Pid::from(target.parse::<u32>()?);
        let mut cached = cache::Process::new(pid);
        cached.cache_perf_map = false;
        symbolizer.cache(&Cache::from(cached))?;
        Source::Process(Process {
            perf_map: false,
            map_files: false,
            ..Process::new(pid)
        })
    };
    let lookup = |batch| symbolizer.symbolize(&source, Input::AbsAddr(batch));

    if mode == "cold" {
        let mut out = output();
        for batch in addresses.chunks(batch) {
            for answer in lookup(batch)? {
                let Some(symbol) = answer.as_sym() else {
                    writeln!(out, "0 0")?;
                    continue;
                };
                let inlined = symbol.inlined.iter().rev();
                let frames = inlined
                    .map(|frame| (&frame.name, frame.code_info.as_ref()))
                    .chain([(&symbol.name, symbol.code_info.as_deref())]);
                for (i, (name, place)) in frames.enumerate() {
                    if i == 0 {
                        let line = place.and_then(|place| place.line).unwrap_or(0);
                        write!(out, "{} {line}", symbol.offset)?;
                    }
                    write!(out, " {name}")?;
                    if let Some(place) = place {
                        let line = place.line.unwrap_or(0);
                        write!(out, " {}:{line}", place.to_path().display())?;
                    }
                }
                writeln!(out)?;
            }
        }
        out.flush()?;
    } else {
        report_warm(addresses.len(), || {
            for batch in addresses.chunks(batch) {
                black_box(lookup(batch).expect("a readable target"));
            }
        });
    }
    std::process::exit(0) // Freeing the tables would only add to the peer's time.
}
