//! Any text as a counter's name, and as the list that `--counters` takes.

#![no_main]

use wakeline_device::counters::{Name, Request};
use wakeline_fuzz::faults;

/// Each byte from 0xf8 on, which UTF-8 has no use for, stands for one of these.
const WORDS: [&str; 8] =
    [":::", "cuda", "cpu", "PAPI_", ":device=", ":instance=", ":stat=", "roofline"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| faults::attempt(input, || run(input)));

fn run(input: &[u8]) {
    let spelled = input.chunks(1).flat_map(|it| match it[0] {
        word @ 0xf8.. => WORDS[usize::from(word - 0xf8)].as_bytes(),
        _ => it,
    });
    let text = String::from_utf8_lossy(&Vec::from_iter(spelled.copied())).into_owned();
    let _ = text.parse::<Name>().map(|name| name.to_string());
    // The launcher hands the agent the list as text.
    if let Ok(request) = text.parse::<Request>() {
        let again: Request = request.to_string().parse().expect("it reads what it wrote");
        assert_eq!((again.names, again.roofline), (request.names, request.roofline), "{text:?}");
    }
}
