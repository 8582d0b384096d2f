//! The launches that a process has captured. Nothing here runs their code.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use wakeline_device::drivers::toolkits;
use wakeline_format::Error;
use wakeline_format::capture::{Capture, LAUNCH_FILE, Launch, Stored};
use wakeline_format::folder::{CaptureFolder, ProcessFolder};
use wakeline_format::sorting::Sorting;
use wakeline_format::text::{glob_for, shell_word};
use wakeline_format::warning::Code;

use crate::report::{Process, Warning};
use crate::text::page::brief;
use crate::text::units::{count, each_of};

/// A multiple of every element's size.
pub const PART: usize = 4 << 20;
const CHANGED: &str =
    "it has changed since the launch was captured. Copy the recording again, or capture anew";

/// In the order of their launches, and then the errors of those that cannot be read.
pub fn of_process(process: &ProcessFolder) -> (Vec<(CaptureFolder, Capture)>, Vec<Error>) {
    let (mut all, mut errors) = (Vec::new(), Vec::new());
    for folder in process.captures() {
        let path = folder.path().join(LAUNCH_FILE);
        let checked =
            folder.read().and_then(|it| match it.refusal.is_some() || it.crc32 == checksum(&it) {
                true => Ok(it),
                false => Err(Error::Damaged { path, why: CHANGED.into() }),
            });
        all.extend(checked.map_err(|why| errors.push(why)).map(|it| (folder, it)));
    }
    all.order_by_key(|it| it.1.monotonic_ns);
    (all, errors)
}

/// It is stored, so what it covers stays as it is.
pub fn checksum(capture: &Capture) -> u32 {
    let it = &capture.launch;
    let shape =
        (it.grid, it.block, it.shared_bytes, capture.parameters.len(), capture.regions.len());
    let settings = (&it.symbol, shape, &it.launch_attributes, &it.kernel_attributes, &it.limits);
    crc32fast::hash(&serde_json::to_vec(&settings).unwrap_or_default())
}

/// Such as `flux (call 12, launch 2)`.
pub fn title(launch: &Launch) -> String {
    let part = if launch.part > 1 { format!(", launch {}", launch.part) } else { String::new() };
    format!("{} (call {}{part})", brief(&launch.kernel), count(launch.call))
}

/// One for each cause, however many launches it concerns.
pub(crate) fn warnings<'a>(captures: impl Iterator<Item = &'a Capture>) -> Vec<Warning> {
    let [mut refusals, mut gaps] = [(); 2].map(|()| BTreeMap::<&str, Vec<String>>::new());
    for it in captures {
        it.refusal.iter().for_each(|why| refusals.entry(why).or_default().push(title(&it.launch)));
        it.gaps.iter().for_each(|why| gaps.entry(why).or_default().push(title(&it.launch)));
    }
    let refusals = refusals.into_iter().map(|(why, titles)| {
        Warning::new(Code::CaptureRefused, format!("{} was not captured: {why}.", each_of(&titles)))
    });
    let gaps = gaps.into_iter().map(|(why, titles)| {
        let message = format!("A replay of {} may not match: {why}.", each_of(&titles));
        Warning::new(Code::CapturePartial, message)
    });
    refusals.chain(gaps).collect()
}

/// The names of the rows that have launched kernels on a GPU that can replay them.
pub(crate) fn capturable(process: &Process) -> impl Iterator<Item = &String> {
    let mut able = toolkits().filter(|it| it.memory_checker.is_some()).flat_map(|it| it.sources());
    let is_able = able.any(|it| process.sources.contains_key(it));
    let rows =
        process.rows.iter().filter(|it| it.gpu.as_ref().is_some_and(|it| !it.launches.is_empty()));
    // A fault takes the last launches' records with it.
    let suspects = process.gpu_fault.iter().flat_map(|it| &it.kernels);
    rows.map(|it| &it.name).chain(suspects).filter(move |_| is_able)
}

/// The one that captures these calls.
pub(crate) fn command(
    kernel: &str,
    [first, last]: [u64; 2],
    rank: Option<u32>,
    program: &[String],
) -> String {
    let calls = if first == last { first.to_string() } else { format!("{first}-{last}") };
    let wanted = format!("{}:{calls}", glob_for(kernel));
    let option = if wanted.starts_with('-') { "--capture=" } else { "--capture " };
    let rank = rank.map_or(String::new(), |it| format!(" --capture-rank {it}"));
    let program = Vec::from_iter(program.iter().map(|it| shell_word(it.as_bytes()))).join(" ");
    format!("wakeline run {option}{}{rank} -- {program}", shell_word(wanted.as_bytes()))
}

/// Reads stored bytes in order, and finds out at their end whether they are as they were written.
pub struct Reader<'a> {
    stored: &'a Stored,
    file: File,
    path: PathBuf,
    done: u64,
    hasher: crc32fast::Hasher,
}

impl<'a> Reader<'a> {
    pub fn open(folder: &CaptureFolder, stored: &'a Stored) -> Result<Self, Error> {
        let (file, path) = folder.open(stored)?;
        Ok(Self { stored, file, path, done: 0, hasher: crc32fast::Hasher::new() })
    }

    /// Gives the next part and its offset. Only the last is shorter than the buffer.
    pub fn next_part<'b>(
        &mut self,
        buffer: &'b mut [u8],
    ) -> Result<Option<(u64, &'b mut [u8])>, Error> {
        let (offset, length) =
            (self.done, (self.stored.bytes - self.done).min(buffer.len() as u64));
        let part = &mut buffer[..length as usize];
        self.file
            .read_exact_at(part, self.stored.offset + offset)
            .map_err(Error::at(&self.path))?;
        self.hasher.update(part);
        self.done += length;
        if self.done == self.stored.bytes && self.hasher.clone().finalize() != self.stored.crc32 {
            return Err(Error::Damaged { path: self.path.clone(), why: CHANGED.into() });
        }
        Ok((length > 0).then_some((offset, part)))
    }

    pub fn read_all(folder: &CaptureFolder, stored: &Stored) -> Result<Vec<u8>, Error> {
        let (mut reader, mut all, mut buffer) =
            (Reader::open(folder, stored)?, Vec::new(), vec![0; PART.min(stored.bytes as usize)]);
        while let Some((_, part)) = reader.next_part(&mut buffer)? {
            all.extend_from_slice(part);
        }
        Ok(all)
    }
}
