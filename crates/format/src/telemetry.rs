//! `telemetry.jsonl`: what the supervisor sampled, one JSON object to a line.
//!
//! A kill can cut only the last line short, and a reader passes over any line that it cannot read.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::folder::Recording;
use crate::json::{open_plain, within_file_size_limit};
use crate::metadata::Warning;

pub const FILE: &str = "telemetry.jsonl";

/// `Kind` and `State` are the device layer's.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sample<Kind, State> {
    /// Joules since the sensor's first sample. `t` is `CLOCK_MONOTONIC`, in nanoseconds.
    Energy {
        t: u64,
        sensor: String,
        kind: Kind,
        joules: f64,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_estimate: bool,
    },
    State {
        t: u64,
        sensor: String,
        state: State,
    },
    /// Processor time since the process began, and memory that is resident now and was at most.
    Process {
        t: u64,
        pid: u32,
        cpu_ns: u64,
        resident_bytes: u64,
        peak_resident_bytes: u64,
    },
    Warning(Warning),
}

pub struct Writer {
    file: File,
    length: u64,
}

impl Writer {
    pub fn create(recording: &Recording) -> io::Result<Self> {
        File::create(recording.root().join(FILE)).map(|file| Self { file, length: 0 })
    }

    pub fn append<Kind: Serialize, State: Serialize>(
        &mut self,
        samples: &[Sample<Kind, State>],
    ) -> io::Result<()> {
        let mut lines = Vec::new();
        for sample in samples {
            serde_json::to_writer(&mut lines, sample)?;
            lines.push(b'\n');
        }
        self.length += lines.len() as u64;
        within_file_size_limit(self.length).and_then(|()| self.file.write_all(&lines))
    }
}

pub fn read<Kind: DeserializeOwned, State: DeserializeOwned>(
    recording: &Recording,
) -> impl Iterator<Item = Sample<Kind, State>> {
    const LONGEST_LINE: u64 = 1 << 16;
    let mut file = open_plain(&recording.root().join(FILE)).ok().map(BufReader::new);
    let lines = std::iter::from_fn(move || {
        let mut line = Vec::new();
        (file.as_mut()?.take(LONGEST_LINE).read_until(b'\n', &mut line).ok()? > 0).then_some(line)
    });
    lines.filter_map(|line| serde_json::from_slice(&line).ok())
}
