//! Drives the `blazesym` crate: `peer-blazesym cold|warm|warm-raw FILE < ADDRESSES`.
//! A name that ends in `.gsym` is read as GSYM.

use std::error::Error;
use std::hint::black_box;
use std::io::{self, Write};

use blazesym::symbolize::source::{Elf, GsymFile, Source};
use blazesym::symbolize::{CodeInfo, Input, Symbolized, Symbolizer};
use symtrail_bench_peers::{output, read_addresses, report_warm};

/// Addresses per call: enough to amortize a call, few enough to keep the results in the cache.
const BATCH: usize = 1024;

fn print_frame(out: &mut impl Write, name: &str, place: Option<&CodeInfo>) -> io::Result<()> {
    match place {
        Some(place) => writeln!(
            out,
            "{name}\n{}:{}:{}",
            place.to_path().display(),
            place.line.unwrap_or(0),
            place.column.unwrap_or(0)
        ),
        None => writeln!(out, "{name}\n??:0:0"),
    }
}

fn print_answer(out: &mut impl Write, answer: &Symbolized) -> io::Result<()> {
    if let Some(symbol) = answer.as_sym() {
        for inlined in symbol.inlined.iter().rev() {
            print_frame(out, &inlined.name, inlined.code_info.as_ref())?;
        }
        print_frame(out, &symbol.name, symbol.code_info.as_deref())?;
    }
    writeln!(out)
}

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().collect();
    let [_, mode, path] = args.as_slice() else {
        return Err("usage: peer-blazesym cold|warm|warm-raw FILE < ADDRESSES".into());
    };
    let addresses = read_addresses();

    let source = if path.ends_with(".gsym") {
        Source::from(GsymFile::new(path))
    } else {
        Source::from(Elf::new(path))
    };
    let symbolizer = Symbolizer::builder()
        .enable_auto_reload(false)
        .enable_demangling(mode != "warm-raw")
        .build();
    let lookup = |batch| symbolizer.symbolize(&source, Input::VirtOffset(batch));

    if mode == "cold" {
        let mut out = output();
        for batch in addresses.chunks(BATCH) {
            for answer in lookup(batch)? {
                print_answer(&mut out, &answer)?;
            }
        }
        out.flush()?;
    } else {
        report_warm(addresses.len(), || {
            for batch in addresses.chunks(BATCH) {
                black_box(lookup(batch).expect("a readable file"));
            }
        });
    }
    std::process::exit(0) // Freeing the tables would only add to the peer's time.
}
