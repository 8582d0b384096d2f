//! Opening a log: finding its chunks, and fixing how much of a growing file is to be read.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use zerocopy::{FromBytes, IntoBytes};

use super::cursor::Cursor;
use super::layout::{ALIGNMENT, CHUNK_HEADER_BYTES, CHUNK_MAGIC, ChunkHeader, Header, MAGIC, Role};
use super::record::Record;
use crate::Error;
use crate::clock::{ClockPair, Timebase};
use crate::json::open_plain;

/// A log as it was when it was opened, whether its process had ended, died or was still running.
pub struct Log {
    pub header: Header,
    pub streams: Vec<Stream>,
    pub timebase: Timebase,
    pub(super) file: File,
    damaged_places: AtomicU64,
}

#[derive(Debug)]
pub struct Stream {
    pub role: Role,
    pub thread: u32,
    pub chunks: Vec<Chunk>,
}

#[derive(Clone, Copy, Debug)]
pub struct Chunk {
    pub(super) offset: u64,
    pub(super) header: ChunkHeader,
    /// The offset at which reading stops.
    pub(super) end: u64,
}

impl Chunk {
    /// The bytes of this chunk that hold, or may hold, records.
    pub fn bytes(&self) -> u64 {
        self.end - self.offset
    }
}

impl Log {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = open_plain(path)?;
        let damaged =
            || Error::Damaged { path: path.into(), why: "it does not begin as a log does".into() };
        let header =
            read_at::<Header>(&file, 0).filter(|it| it.magic == MAGIC).ok_or_else(damaged)?;
        if header.version > crate::VERSION {
            return Err(Error::TooNew { path: path.into(), found: header.version });
        }
        let timebase = Timebase::new(header.start, header.start);
        let mut log =
            Self { header, streams: Vec::new(), timebase, file, damaged_places: AtomicU64::new(0) };

        // A running process goes on writing. Fixing the streams' ends in this order means that no
        // operation is read without its launch, and no event without its site.
        let mut latest = if header.own_end().is_some() { header.end_time } else { header.start };
        for roles in [&[Role::Device][..], &[Role::Thread, Role::Memory], &[Role::Catalog]] {
            for mut stream in log.find_streams(roles) {
                let clock = log.fix_end(&mut stream);
                latest = std::cmp::max_by_key(latest, clock, |pair| pair.ticks);
                log.streams.push(stream);
            }
        }
        log.timebase = Timebase::new(header.start, latest);
        Ok(log)
    }

    pub fn streams(&self, role: Role) -> impl Iterator<Item = &Stream> {
        self.streams.iter().filter(move |stream| stream.role == role)
    }

    pub fn read<'a>(&'a self, chunks: &'a [Chunk]) -> Cursor<'a> {
        Cursor::new(self, chunks)
    }

    /// The file's length in bytes.
    pub fn size(&self) -> u64 {
        self.file.metadata().map_or(0, |file| file.len())
    }

    /// Whether anything read so far was cut short, missing or malformed.
    pub fn is_damaged(&self) -> bool {
        self.damaged_places.load(Relaxed) > 0
    }

    pub(super) fn note_damage(&self) {
        self.damaged_places.fetch_add(1, Relaxed);
    }

    fn find_streams(&self, roles: &[Role]) -> Vec<Stream> {
        let mut streams = BTreeMap::<u32, Stream>::new();
        let mut offset = ALIGNMENT;
        while let Some(header) = read_at::<ChunkHeader>(&self.file, offset) {
            let size = u64::from(header.size);
            if header.magic != CHUNK_MAGIC || size < CHUNK_HEADER_BYTES as u64 {
                // Zeros are room that a thread had claimed when the process died.
                if header.magic != 0 {
                    self.note_damage();
                }
                offset += ALIGNMENT;
                continue;
            }
            if let Some(role) = Role::from_code(header.role).filter(|role| roles.contains(role)) {
                let new = || Stream { role, thread: header.thread, chunks: Vec::new() };
                let chunks = &mut streams.entry(header.stream).or_insert_with(new).chunks;
                if header.sequence
                    != chunks.last().map_or(0, |last| last.header.sequence.wrapping_add(1))
                {
                    self.note_damage();
                }
                chunks.push(Chunk { offset, header, end: offset + size });
            }
            offset += size.next_multiple_of(ALIGNMENT);
        }
        streams.into_values().collect()
    }

    /// Ends the stream at its last whole record, and returns its newest clock pair.
    fn fix_end(&self, stream: &mut Stream) -> ClockPair {
        let Some(last) = stream.chunks.last_mut() else { return self.header.start };
        let (mut clock, chunk) = (last.header.clock, [*last]);
        let mut cursor = self.read(&chunk);
        last.end = last.offset + CHUNK_HEADER_BYTES as u64;
        while let Some(record) = cursor.next_record() {
            if let Record::Time(time) = record {
                clock = time.clock;
            }
            last.end = cursor.offset();
        }
        clock
    }
}

pub fn read_header(path: &Path) -> Option<Header> {
    read_at::<Header>(&open_plain(path).ok()?, 0).filter(|header| header.magic == MAGIC)
}

fn read_at<T: FromBytes + IntoBytes>(file: &File, offset: u64) -> Option<T> {
    let mut value = T::new_zeroed();
    file.read_exact_at(value.as_mut_bytes(), offset).ok().map(|()| value)
}
