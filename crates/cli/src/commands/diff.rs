//! `wakeline diff`: how two recordings differ.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use wakeline_analysis::diff::{Diff, Options};
use wakeline_analysis::{Roster, render};
use wakeline_format::folder::Recording;

use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The recording to compare against
    #[arg(value_name = "RUN_A")]
    a: PathBuf,
    /// The other recording
    #[arg(value_name = "RUN_B")]
    b: PathBuf,
    /// Print JSON, with whole names and exact numbers
    #[arg(long)]
    json: bool,
    /// Compare the arrays' statistics to within this share, such as 1e-9 or 0.1%, and not their bits
    #[arg(long, value_name = "X", value_parser = tolerance, allow_negative_numbers = true)]
    tolerance: Option<f64>,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = text.trim().strip_suffix('%').map_or((text, 1.0), |it| (it, 100.0));
    match number.trim().parse::<f64>() {
        Ok(share @ 0.0..=f64::MAX) => Ok(share.abs() / whole),
        _ => Err("write a share of 0 or more, such as 1e-9 or 0.1%"),
    }
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let read = |path: &Path| Roster::read(&Recording::open(path)?);
    let (a, b) = (read(&arguments.a)?, read(&arguments.b)?);
    let diff = Diff::of([&a, &b], Options { tolerance: arguments.tolerance });
    match arguments.json {
        true => output::print_json(&diff)?,
        false => output::print(&render::diff::text(&diff))?,
    }
    Ok(u8::from(diff.fails()).into())
}
