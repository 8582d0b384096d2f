//! Giving back the room that a process had claimed and not used when it ended.

use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::file::punch_hole;
use super::layout::{ALIGNMENT, ChunkHeader};
use super::reader::Log;
use crate::Error;

/// The process must have ended: a store into a part of its mapping that is gone would kill it.
/// The log reads the same after every step, so this may itself be cut short.
pub fn trim(path: &Path) -> Result<(), Error> {
    let log = Log::open(path)?;
    if log.is_damaged() {
        return Ok(());
    }
    let file = File::options().write(true).open(path).map_err(Error::at(path))?;
    let length = file.metadata().map_err(Error::at(path))?.len();
    for chunk in log.streams.iter().filter_map(|stream| stream.chunks.last()) {
        let claimed_end = chunk.offset + u64::from(chunk.header.size);
        let kept_end = chunk.end.next_multiple_of(ALIGNMENT);
        if claimed_end == length {
            let size_field = chunk.offset + offset_of!(ChunkHeader, size) as u64;
            file.write_all_at(&(chunk.bytes() as u32).to_le_bytes(), size_field)
                .and_then(|()| file.set_len(chunk.end))
                .map_err(Error::at(path))?;
        } else if kept_end < claimed_end {
            punch_hole(&file, kept_end, claimed_end - kept_end);
        }
    }
    Ok(())
}
