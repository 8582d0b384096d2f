//! `wakeline demo`: record the built-in solver and show its report.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use rustix::process::{Resource, Rlimit};
use wakeline_analysis::render::selection::Selection;
use wakeline_analysis::text::page::Page;
use wakeline_analysis::{analyse, arrays, render};
use wakeline_format::dump::ArrayOptions;
use wakeline_format::text::next_command;

use super::report::DEFAULT_TOP;
use crate::io::output;
use crate::launch::agent;
use crate::supervisor::{self, Options};

#[derive(clap::Args)]
pub struct Arguments {
    /// Let the solver run off the end of an array, and show what is left to go on
    #[arg(long)]
    crash: bool,
    #[command(flatten)]
    options: Options,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let (mut command, mut array_options) = (vec!["demo".into()], ArrayOptions::default());
    if arguments.crash {
        output::print("As if by: wakeline run --dump --snapshot 'time step' -- demo crash\n")?;
        command.push("crash".into());
        array_options =
            ArrayOptions { on_crash: true, snapshots: vec!["time step".into()], ..array_options };
        // The crash is only for show, and is to leave no core file.
        let _ = rustix::process::setrlimit(
            Resource::Core,
            Rlimit { current: Some(0), maximum: Some(0) },
        );
    }
    let options = Options { is_own_program: true, ..arguments.options };
    let recording =
        supervisor::record(agent::demo()?, &command, &options, array_options, None)?.recording;
    let report = analyse(&recording)?;
    ensure!(
        report.processes.iter().any(|process| !process.has_no_source),
        "the demo was not recorded. Run `wakeline doctor` to see why"
    );

    let mut next = Page::default();
    let story = if arguments.crash {
        let mut dumps = arrays::list(&recording)?;
        dumps.summarise();
        format!(
            "{}\n{}",
            render::summary(&report, recording.root()),
            render::dump::list(&dumps, recording.root())
        )
    } else {
        next.blank();
        next.command("See it again:     ", &next_command("report", recording.root()));
        next.command("See a crash:      ", "wakeline demo --crash");
        next.command("Record your own:  ", "wakeline run -- ./your-program");
        format!(
            "\n{}",
            render::report(
                &report,
                &Selection { top: Some(DEFAULT_TOP), ..Selection::default() },
                recording.root()
            )
        )
    };
    output::print(&(story + &next.finish()))?;
    Ok(ExitCode::SUCCESS)
}
