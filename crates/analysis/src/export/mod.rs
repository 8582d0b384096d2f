//! A recording in other tools' formats, one to a file.

pub mod chrome;
pub mod csv;
pub mod geopm;
pub mod hatchet;
mod lanes;
pub mod otf2;
pub mod parquet;
pub mod perfetto;
mod protobuf;
pub mod shares;
