//! The scan's checks on a GPU and its timings, as a program that runs where there is no Rust.
//! `tests/gpu/test_scan.py` and `benches/scan.py` run it.

mod checks;
mod gpu;
mod timings;

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("equal") => checks::equal_to_the_host(),
        Some("planted") => checks::planted(),
        Some("reset") => checks::reset(),
        Some("clear") => checks::clear(),
        Some("time-device") => timings::device(),
        Some("time-host") => timings::host(),
        _ => {
            eprintln!("usage: scan equal | planted | reset | clear | time-device | time-host");
            std::process::exit(2);
        }
    }
}
