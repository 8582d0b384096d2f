//! `wakeline demo`: record the built-in solver and show its report.

mod api;
pub mod solver;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use wakeline_analysis::render::page::Page;
use wakeline_analysis::selection::Selection;
use wakeline_analysis::{analyse, render};
use wakeline_format::text::next_command;

use super::report::DEFAULT_TOP;
use crate::output;
use crate::supervisor::{self, Options};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: Options,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let finished =
        supervisor::record(std::env::current_exe()?, &[solver::NAME.into()], &arguments.options)?;
    let report = analyse(&finished.recording)?;
    ensure!(
        !report.processes.is_empty(),
        "the demo was not recorded. Run `wakeline doctor` to see why"
    );

    let mut next = Page::default();
    next.blank();
    next.command("See it again:     ", &next_command("report", finished.recording.root()));
    next.command("Record your own:  ", "wakeline run -- ./your-program");
    let selection = Selection { top: Some(DEFAULT_TOP), ..Selection::default() };
    output::print(&format!("\n{}{}", render::report(&report, &selection), next.finish()))?;
    Ok(ExitCode::SUCCESS)
}
