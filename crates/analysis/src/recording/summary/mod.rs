//! `summary.zst`: what has been worked out from one process's log.
//!
//! It is up to five Zstandard frames of MessagePack, each of which can be read alone. While the process
//! runs the first two are nil, and the file is there only once events have been folded.
//! `schema.txt` lists every name and shape that is stored, and a test holds the types to it.

#[cfg(test)]
mod schema;

use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;

use foldhash::{HashMap, HashMapExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wakeline_format::files::FileUse;
use wakeline_format::folder::ProcessFolder;
use wakeline_format::{Error, VERSION, json, message_pack};

use crate::byte_counter::ByteCounter;
use crate::fold::bounds;
use crate::fold::checkpoint::Checkpoint;
use crate::fold::communication::outcome::Outcome;
use crate::fold::samples::Charge;
use crate::passes::clocks::Readings;
use crate::passes::findings::Clues;
use crate::passes::unmet_requests::SeenNames;
use crate::report::{Finding, Kind, Node, Process, Steps, Timing, Warning};

/// Real summaries shrink to about a tenth.
const MOST_EXPANSION: u64 = 1000;
/// A million labels take a small part of this.
const LARGEST_FILE: u64 = 1 << 30;
/// The first frame is read for every rank, so it has only the hottest.
const FUNCTIONS_KEPT: usize = 64;

/// All that a report over many ranks needs of each.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessSummary {
    /// Without its tables.
    pub process: Process,
    pub marked_ns: u64,
    pub rows: Vec<RowTotals>,
    pub warnings: Vec<Warning>,
    pub clock: Readings,
    #[serde(rename = "met")]
    pub seen_names: SeenNames,
    pub findings: Vec<Finding>,
    pub clues: Clues,
    pub functions: Vec<FunctionTotals>,
    pub communication: Option<Outcome>,
    /// For each GPU: its time in kernels, and that with transfers.
    pub gpu_times: Vec<(u64, u64)>,
    /// The longest time first. The rest are added up in the last.
    pub files: Vec<FileUse>,
    /// These have a frame of their own.
    #[serde(skip)]
    pub charges: Vec<Charge>,
    /// Of a rank's processes, the one with the most stands for it.
    #[serde(skip)]
    pub weight: (u64, u64),
}

/// A row's name, kind, count, wall time and bytes, over all contexts.
#[derive(Serialize, Deserialize)]
pub struct RowTotals(pub Name, pub Kind, pub u64, pub u64, pub Option<u64>);

/// A sampled function's name, module, hottest line and own time.
#[derive(Serialize, Deserialize)]
pub struct FunctionTotals(pub Name, pub Option<Name>, pub Option<Name>, pub u64);

/// Inline, since an allocation for each row of each rank fragments the heap, and a large job then
/// takes longer than its size explains.
pub type Name = smallstr::SmallString<[u8; 96]>;

/// The format's version, as of the file's writing. It comes after the three frames that release 0.1.0 reads.
#[derive(Serialize, Deserialize)]
struct Version {
    version: u32,
}

#[derive(Clone, Copy)]
enum Part {
    ProcessSummary,
    Process,
    Checkpoint,
    Version,
    Charges,
}

impl ProcessSummary {
    pub fn of(process: &Process) -> Self {
        let mut rows = Vec::<RowTotals>::with_capacity(process.rows.len());
        let mut places = HashMap::with_capacity(process.rows.len());
        for row in process.rows.iter().filter(|row| row.kind != Kind::Section) {
            let place = *places.entry((&row.name, row.kind)).or_insert_with(|| {
                rows.push(RowTotals(row.name.as_str().into(), row.kind, 0, 0, None));
                rows.len() - 1
            });
            let RowTotals(_, _, count, wall, bytes) = &mut rows[place];
            (*count, *wall) = (*count + row.count, *wall + row.wall_ns);
            *bytes = row.bytes.map(|more| more.saturating_add(bytes.unwrap_or(0))).or(*bytes);
        }
        let bare = Process {
            host: process.host.clone(),
            command: process.command.clone(),
            open: process.open.clone(),
            blocked: process.blocked.clone(),
            stuck: process.stuck.clone(),
            gpu_wait: process.gpu_wait.clone(),
            gpu_fault: process.gpu_fault.clone(),
            crash: process.crash.clone(),
            first_nonfinite: process.first_nonfinite.clone(),
            first_overrun: process.first_overrun.clone(),
            python: process.python.clone(),
            exit_stack: process.exit_stack.clone(),
            profile: None,
            steps: process.steps.as_ref().map(Steps::brief),
            dumps: Vec::new(),
            captures: Vec::new(),
            open_elsewhere: Vec::new(),
            sources: Default::default(),
            declared: Default::default(),
            devices: Vec::new(),
            contexts: Vec::new(),
            gpus: Vec::new(),
            transfers: Vec::new(),
            rows: Vec::new(),
            tree: Vec::new(),
            events: Vec::new(),
            memory: Vec::new(),
            resident: None,
            heap: None,
            files: Vec::new(),
            ..*process
        };
        let hottest = process.profile.iter().flat_map(|it| &it.functions).take(FUNCTIONS_KEPT);
        let functions = (hottest.filter(|it| it.self_ns > 0))
            .map(|it| {
                let [module, location] =
                    [&it.module, &it.location].map(|it| it.as_deref().map(Name::from));
                FunctionTotals(it.name.as_str().into(), module, location, it.self_ns)
            })
            .collect();
        let (marked_ns, gpu_times) = (process.marked_ns, gpu_times(process));
        Self { process: bare, marked_ns, rows, functions, gpu_times, ..Self::default() }
    }
}

/// Kernels' time is known only for the whole process, so its GPUs share it as they share the rest.
fn gpu_times(process: &Process) -> Vec<(u64, u64)> {
    let all: f64 = process.rows.iter().filter_map(|it| it.device_ns).map(|ns| ns as f64).sum();
    let moving: f64 =
        process.transfers.iter().filter_map(|it| it.device_ns).map(|ns| ns as f64).sum();
    let busy: f64 = process.gpus.iter().map(|it| it.busy_ns as f64).sum();
    let share = ((all - moving) / busy.max(1.0)).clamp(0.0, 1.0);
    let traced = process
        .gpus
        .iter()
        .filter(|it| matches!(it.timing, Timing::Traced | Timing::Estimated) && it.busy_ns > 0);
    traced.map(|it| ((it.busy_ns as f64 * share) as u64, it.busy_ns)).collect()
}

pub struct SummaryFile {
    folder: ProcessFolder,
    bytes: Vec<u8>,
    stamp: Option<Stamp>,
}

/// Tells a file from the one that replaces it.
type Stamp = (u64, i64, i64);

impl SummaryFile {
    /// With no file, every part is `None`. A file from a newer release is an error.
    pub fn read(folder: &ProcessFolder) -> Result<Self, Error> {
        let (path, mut bytes, stamp) = (folder.summary_path(), Vec::new(), stamp(folder));
        if stamp.is_some() {
            let mut file = json::open_plain(&path)?;
            // With no bytes, every part reads as damaged.
            if file.metadata().map_err(Error::at(&path))?.len() <= LARGEST_FILE {
                file.read_to_end(&mut bytes).map_err(Error::at(&path))?;
            }
        }
        let file = Self { folder: folder.clone(), bytes, stamp };
        match file.version() {
            found if found > VERSION => Err(Error::TooNew { path, found }),
            _ => Ok(file),
        }
    }

    /// Release 0.1.0 wrote none. Damage shows when the other parts are read.
    fn version(&self) -> u32 {
        self.part(Part::Version, |_: &Version| true).ok().flatten().map_or(1, |it| it.version)
    }

    pub fn is_outdated(&self) -> bool {
        stamp(&self.folder) != self.stamp
    }

    pub fn summary(&self) -> Result<Option<ProcessSummary>, Error> {
        self.part(Part::ProcessSummary, |summary: &ProcessSummary| is_sound(&summary.process))
    }

    pub fn process(&self) -> Result<Option<Process>, Error> {
        self.part(Part::Process, is_sound)
    }

    pub fn checkpoint(&self) -> Result<Option<Checkpoint<'static>>, Error> {
        self.part(Part::Checkpoint, Checkpoint::is_sound)
    }

    pub fn charges(&self) -> Result<Option<Vec<Charge>>, Error> {
        self.part(Part::Charges, |all: &Vec<Charge>| bounds::together(all.iter().map(|it| it.ns)))
    }

    /// Adds what is known at the end to the checkpoint.
    pub fn complete(&self, summary: &ProcessSummary, process: &Process) -> Result<(), Error> {
        json::replace(&self.folder.summary_path(), 0o666, |out| {
            write_frame(out, summary).and_then(|_| write_frame(out, process))?;
            match self.stamp {
                Some(_) => out.write_all(self.frame(Part::Checkpoint)?)?,
                None => write_frame(out, &()).map(drop)?,
            }
            write_version(out).and_then(|()| write_frame(out, &summary.charges).map(drop))
        })
    }

    fn part<T: DeserializeOwned>(
        &self,
        part: Part,
        is_sound: fn(&T) -> bool,
    ) -> Result<Option<T>, Error> {
        let read = |frame: &[u8]| {
            let most = MOST_EXPANSION * frame.len() as u64 + (1 << 20);
            match message_pack::read(&mut zstd::Decoder::with_buffer(frame)?.take(most))? {
                Some(value) if !is_sound(&value) => Err(io::Error::other("it contradicts itself")),
                value => Ok(value),
            }
        };
        let value = self.stamp.map_or(Ok(None), |_| self.frame(part).and_then(read));
        value.map_err(|why| Error::Damaged {
            path: self.folder.summary_path(),
            why: why.to_string(),
        })
    }

    fn frame(&self, part: Part) -> io::Result<&[u8]> {
        let mut parts = (&self.bytes[..0], &self.bytes[..]);
        for _ in 0..=part as usize {
            let length = zstd::zstd_safe::find_frame_compressed_size(parts.1).ok();
            parts = length
                .and_then(|it| parts.1.split_at_checked(it))
                .ok_or(io::Error::other("it is cut short or garbled"))?;
        }
        Ok(parts.0)
    }
}

fn is_sound(process: &Process) -> bool {
    let rows = || process.rows.iter();
    bounds::each([process.wall_ns])
        && bounds::together(rows().map(|row| row.wall_ns))
        && bounds::together(rows().map(|row| row.stall_ns))
        && is_depth_first(&process.tree)
}

fn is_depth_first(nodes: &[Node]) -> bool {
    let mut ancestors = Vec::new();
    nodes.iter().enumerate().all(|(at, node)| {
        while ancestors.pop_if(|last| Some(*last) != node.parent).is_some() {}
        let is_below_its_parent = ancestors.last().copied() == node.parent;
        ancestors.push(at);
        is_below_its_parent
    })
}

/// Returns its size before compression.
pub fn write_checkpoint(folder: &ProcessFolder, checkpoint: &Checkpoint) -> Result<u64, Error> {
    let mut size = 0;
    json::replace(&folder.summary_path(), 0o666, |out| {
        write_frame(out, &()).and_then(|_| write_frame(out, &()))?;
        size = write_frame(out, checkpoint)?;
        write_version(out)
    })?;
    Ok(size)
}

fn write_version(out: &mut dyn Write) -> io::Result<()> {
    write_frame(out, &Version { version: VERSION }).map(drop)
}

fn write_frame(out: &mut dyn Write, value: &impl Serialize) -> io::Result<u64> {
    let mut encoder = zstd::Encoder::new(out, 1)?;
    encoder.include_checksum(true)?;
    let mut plain = BufWriter::new(ByteCounter::new(encoder));
    rmp_serde::encode::write_named(&mut plain, value).map_err(io::Error::other)?;
    let ByteCounter { inner, bytes } =
        plain.into_inner().map_err(io::IntoInnerError::into_error)?;
    inner.finish().map(|_| bytes)
}

fn stamp(folder: &ProcessFolder) -> Option<Stamp> {
    folder
        .summary_path()
        .symlink_metadata()
        .ok()
        .map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))
}
