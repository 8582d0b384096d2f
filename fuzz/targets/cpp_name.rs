//! Any text as a kernel's symbol, a function's name or the type of a View's record.

#![no_main]

use wakeline_analysis::text::names;
use wakeline_format::array::{Layout, LiveArray};
use wakeline_format::{cpp, dtype};
use wakeline_fuzz::faults;

libfuzzer_sys::fuzz_target!(|input: &[u8]| faults::attempt(input, || {
    run(&String::from_utf8_lossy(input))
}));

fn run(text: &str) {
    let readers = [cpp::demangle, cpp::demangle_name, cpp::demangle_start, cpp::demangle_type];
    for name in readers.iter().filter_map(|read| read(text)).chain([text.into()]) {
        cpp::function_matches("*a?", &name);
        cpp::parameter_types(&name).into_iter().for_each(|it| _ = dtype::pointed_to(it));
        dtype::numbers_in(&name);
        names::shorten(&[&name, text]);
        names::function_name(&name);
        names::lambda_within(&name);
    }
    let (label, space) = Default::default();
    let layout = Layout::View { record_type: text.into(), length: Some(3) };
    let array = dtype::of(&LiveArray { label, space, data: 0, bytes: 24, layout });
    assert!(array.bytes <= 24, "an array is larger than its allocation");
}
