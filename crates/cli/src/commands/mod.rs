//! One module for each verb.

pub mod counters;
pub mod demo;
pub mod devices;
pub mod diff;
pub mod doctor;
pub mod dump;
pub mod env;
pub mod export;
mod follow;
pub mod install_files;
pub mod isolate;
mod part;
pub mod report;
pub mod run;
pub mod self_test;
pub mod view;
