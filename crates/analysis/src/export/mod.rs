//! A recording in other tools' formats, one to a file.

pub mod geopm;
pub mod parquet;
