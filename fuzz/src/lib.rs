//! What the fuzz targets share: making recordings out of a fuzzer's bytes, and reading them.

pub mod commands;
pub mod compaction;
pub mod dice;
pub mod edits;
pub mod faults;
pub mod sampling;
pub mod script;
pub mod side_files;
pub mod stage;
