//! `events.log`: everything that one process did, in one file that needs no clean exit.
//!
//! After a header the file is a row of chunks. Each belongs to one stream, and each stream has one
//! writer at a time, which appends records to a shared mapping of its newest chunk. A record counts
//! from the moment its first word is stored, so a kill leaves whole records followed by zeros.

mod backlog;
mod cursor;
mod dropping;
mod file;
mod frontier;
mod holes;
mod layout;
mod lock;
#[cfg(feature = "packed")]
mod packed;
mod reader;
pub mod record;
mod site;
mod source;
mod space;
mod survey;
mod writer;

pub use backlog::Backlog;
pub use cursor::Cursor;
pub use dropping::drop_before;
pub use file::LogFile;
pub use frontier::{Frontier, Position};
pub use layout::{Flag, Header, Role};
pub use lock::LockKeeper;
#[cfg(feature = "packed")]
pub use packed::pack;
pub use reader::{Chunk, Log, Stream, read_header};
pub use site::{Lane, SiteId, SiteKind};
pub use space::{Answer, Bound, Urgency};
pub use writer::StreamWriter;
