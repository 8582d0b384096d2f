//! From a recording to a report, in one streaming pass whose memory does not grow with the number
//! of events.

#![forbid(unsafe_code)]

pub mod arrays;
pub mod crash;
mod distribution;
mod energy;
pub mod export;
mod fold;
mod gaps;
pub mod job;
pub mod names;
pub mod origins;
mod recording;
pub mod render;
pub mod report;
pub mod selection;
mod symbols;
pub mod wishes;

pub use recording::{analyse, whereabouts};
