//! What is known of a crash.
//!
//! The dying process leaves a [`Trace`] and copies of its stack and mappings, which takes no unwinding and no
//! symbols. Its supervisor, or else the report, turns those into a [`Crash`].

use serde::{Deserialize, Serialize};

use crate::allocation::Inspected;
use crate::array::LiveArray;
use crate::end::End;

pub const TRACE_FILE: &str = "trace.json";
pub const STACK_FILE: &str = "stack.bin";
/// A copy of `/proc/self/maps`.
pub const MAPPINGS_FILE: &str = "maps.txt";
/// As `faulthandler` prints it.
pub const PYTHON_STACK_FILE: &str = "python.txt";
/// A [`Python`], from the package, or from an agent that has no supervisor.
pub const EXCEPTION_FILE: &str = "exception.json";
pub const CRASH_FILE: &str = "crash.json";

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Fault {
    pub signal: i32,
    /// The kernel's `si_code`. It is not positive when a process sent the signal.
    pub code: i32,
    /// Of the memory that could not be accessed.
    pub address: Option<u64>,
    #[serde(default)]
    pub is_overflow: bool,
    /// The program's handler for it went on to end the process in another way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_handled: bool,
    pub thread: u32,
    pub registers: Registers,
}

impl Fault {
    /// If not, the process survived it.
    pub fn led_to(&self, end: End) -> bool {
        end == End::Signal { signal: self.signal }
            || end == End::Unknown
            || self.was_handled && end != End::Exit { code: 0 }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Registers {
    pub instruction: u64,
    pub stack: u64,
    pub frame: u64,
    /// Only on AArch64.
    pub link: u64,
    /// Only on x86-64: `rbx`, or 0 where it is not known.
    #[serde(default)]
    pub base: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Trace<'a> {
    pub fault: Fault,
    /// The live arrays on either side of the fault's address.
    #[serde(default)]
    pub beside: [Option<Inspected<'a>>; 2],
    /// The same, from an agent that described them itself.
    pub neighbours: Vec<LiveArray>,
    /// The address of the first byte of the stack's copy.
    pub stack_start: u64,
    /// From an agent that wrote no [`MAPPINGS_FILE`].
    pub mappings: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Crash {
    pub fault: Fault,
    pub neighbours: Vec<LiveArray>,
    /// The innermost first, inlined functions included.
    pub backtrace: Vec<Frame>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub python_stack: Vec<PythonFrame>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub module: Option<String>,
    /// As the module's own symbols count it, or else as the process did.
    pub address: u64,
}

/// Where a Python program was when it failed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Python {
    /// The uncaught exception's type and message.
    pub exception: Option<String>,
    /// The regions that it left on its way up, the outermost first.
    pub regions: Vec<String>,
    /// The innermost first.
    pub stack: Vec<PythonFrame>,
}

impl Python {
    /// The text is the exception, then a function, a file and a line for each frame from the
    /// innermost. Zero bytes set them apart.
    pub fn of_exception(text: &str) -> Self {
        let parts: Vec<_> = text.split('\0').collect();
        let frame = |[function, file, line]: &[&str; 3]| PythonFrame {
            function: (*function).into(),
            file: (*file).into(),
            line: line.parse().ok().filter(|line| *line > 0),
        };
        let stack = parts[1..].as_chunks().0.iter().map(frame).collect();
        Self { exception: Some(parts[0].into()), regions: Vec::new(), stack }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PythonFrame {
    pub function: String,
    pub file: String,
    pub line: Option<u32>,
}
