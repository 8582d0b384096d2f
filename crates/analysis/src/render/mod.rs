//! The report as text.

mod baseline;
mod capture;
mod cause;
pub mod changes;
mod communication;
mod contexts;
mod counters;
mod crash;
pub mod diff;
mod diff_scope;
pub mod dump;
pub(crate) mod ending;
mod energy;
mod files;
mod findings;
mod gpu;
mod gpu_fault;
mod hang;
mod heap;
mod job;
mod job_list;
mod memory;
mod mpi;
mod nonfinite;
mod notices;
mod openmp;
mod overrun;
mod profile;
pub mod replay;
pub mod scaling;
pub mod selection;
pub mod stacks;
mod steps;
mod stretch;
mod suggestions;
mod time;

use std::borrow::Borrow;
use std::path::Path;

use wakeline_device::drivers::toolkits;
use wakeline_format::text::{next_command, shell_word};
use wakeline_format::warning::Code;

use self::ending::Length;
use self::selection::Selection;
use crate::report::precedence::{how_many_in_full, most_telling_first};
use crate::report::{Process, Report, Warning};
use crate::text::page::{self, BOLD, CAUTION, DIM, Page};
use crate::text::units::{self, counted};

const WARNINGS_SHOWN: usize = 12;
const FAILURES_SHOWN: usize = 3;

pub fn report(report: &Report, selection: &Selection, recording: &Path) -> String {
    let mut page = Page::default();
    let processes = most_telling_first(report);
    let other_warnings = lead(&mut page, report, "");
    job_list::section(&mut page, &report.jobs, "");
    stretch::opening(&mut page, report);
    if let Some(region) = &report.within {
        page.line(CAUTION, &format!("All times and counts are those within {region}."));
    }
    if processes.is_empty() {
        page.line(BOLD, &command(&report.command));
        ending::of_run(&mut page, report);
        warnings(&mut page, &other_warnings);
        energy::section(&mut page, Some(report), None, selection);
    }
    if let Some(job) = &report.job {
        page.line(BOLD, &command(&report.command));
        cause::opening(&mut page, report, job, None);
        hang::verdict(&mut page, report, job);
        job::overview(&mut page, job);
        cause::stopped(&mut page, report);
        cause::plain_crash(&mut page, report, job);
        job::clocks(&mut page, &report.clocks);
        communication::efficiency(&mut page, job);
        findings::section(&mut page, report);
        processes.iter().take(1).for_each(|it| steps::section(&mut page, report, it, selection));
        job::rows(&mut page, job, selection);
        job::functions(&mut page, job, selection);
        communication::messages(&mut page, job, selection);
        files::of_job(&mut page, job, selection);
        page.heading("One rank in full", "choose another with --rank");
    }
    let in_full = how_many_in_full(report);
    for (index, process) in processes.iter().take(in_full).enumerate() {
        if index > 0 {
            page.blank();
        }
        page.line(BOLD, &command(&process.command));
        page.line(DIM, &about(process));
        baseline::usage_line(&mut page, process);
        overrun::of_process(&mut page, report, process);
        nonfinite::of_process(&mut page, report, process);
        ending::of_process(&mut page, process, Length::Full);
        overrun::hint(&mut page, process);
        suggestions::all(&mut page, report, process, (index == 0).then_some(recording));
        folding(&mut page, process);
        if index == 0 {
            baseline::failures(&mut page, report, process, FAILURES_SHOWN);
            ending::of_run(&mut page, report);
            warnings(&mut page, &other_warnings);
        }
        if index == 0 && report.job.is_none() {
            findings::section(&mut page, report);
        }
        if report.job.is_none() {
            steps::section(&mut page, report, process, selection);
        }
        contexts::section(&mut page, process);
        if !process.has_no_source {
            time::rows(&mut page, process, selection);
        }
        time::tree(&mut page, process, selection);
        profile::call_sites(&mut page, process, selection);
        profile::sections(&mut page, process, selection);
        time::sections_and_events(&mut page, process, selection);
        openmp::teams(&mut page, process, selection);
        gpu::rows(&mut page, process, selection);
        openmp::offload(&mut page, process, selection);
        counters::roofline(&mut page, process, selection);
        counters::tables(&mut page, process, selection);
        mpi::volumes(&mut page, process, selection);
        memory::copies(&mut page, process, selection);
        files::section(&mut page, process, selection);
        memory::peaks(&mut page, process, selection);
        heap::section(&mut page, process, selection);
        energy::section(&mut page, (index == 0).then_some(report), Some(process), selection);
    }
    let (sampled, rest): (Vec<&Process>, Vec<_>) =
        processes.iter().skip(in_full).partition(|it| it.has_no_source);
    if !rest.is_empty() {
        page.heading("Other processes", "show one with --pid");
        for process in rest.iter().take(selection.limit()) {
            page.line(
                page::PLAIN,
                &format!("  pid {}: {}", process.pid, ending::sentence(process)),
            );
        }
        if let Some(unlisted @ 1..) = rest.len().checked_sub(selection.limit()) {
            page.line(DIM, &format!("  and {unlisted} more"));
        }
    }
    baseline::programs(&mut page, sampled.into_iter().chain(&report.other_processes), selection);
    // For a program that the samples explain, that is no gap but a hint.
    for aside in report.warnings.iter().filter(|it| report.is_only_sampled && it.is(Code::NoSource))
    {
        page.blank();
        page.paragraph(DIM, "Note: ", &aside.message);
    }
    page.finish()
}

/// The few lines that `run` prints when the program has ended.
pub fn summary(report: &Report, recording: &Path) -> String {
    let mut page = Page::default();
    if let Some(process) = most_telling_first(report).first() {
        let others = match report.processes.len() {
            1 => String::new(),
            count => format!(", pid {} of {}", process.pid, counted(count as u64, "process")),
        };
        page.blank();
        let other_warnings = lead(&mut page, report, "wakeline: ");
        job_list::section(&mut page, &report.jobs, "wakeline: ");
        if let (Some(job), Some(rank)) = (&report.job, process.rank) {
            page.line(BOLD, &format!("wakeline: {}", command(&report.command)));
            cause::opening(&mut page, report, job, Some(process));
            hang::verdict(&mut page, report, job);
            job::overview(&mut page, job);
            cause::stopped(&mut page, report);
            communication::efficiency_line(&mut page, job);
            page.line(BOLD, &format!("Rank {rank}, pid {} on {}", process.pid, process.host));
        } else {
            page.line(BOLD, &format!("wakeline: {}{others}", command(&process.command)));
        }
        overrun::of_process(&mut page, report, process);
        // A job's NaN is at the top already.
        if report.job.is_none() || process.rank.is_none() || process.first_nonfinite.is_none() {
            nonfinite::of_process(&mut page, report, process);
        }
        ending::of_process(&mut page, process, Length::Brief);
        overrun::hint(&mut page, process);
        baseline::failures(&mut page, report, process, 1);
        ending::of_run(&mut page, report);
        if !has_a_bug(process) {
            costs(&mut page, report, process);
        }
        warnings(&mut page, &other_warnings);
        page.command("Full report: ", &next_command("report", recording));
        suggestions::first(&mut page, report, process, recording);
    } else {
        lead(&mut page, report, "wakeline: ")
            .iter()
            .for_each(|warning| page.paragraph(CAUTION, "wakeline: ", &warning.message));
    }
    page.finish()
}

/// Whoever has one to find does not yet care where the time went.
fn has_a_bug(process: &Process) -> bool {
    let has_run_out_of_memory = process.uncaught().is_some_and(|it| it.contains("MemoryError"));
    (process.crash.is_some() || process.uncaught().is_some()) && !has_run_out_of_memory
        || process.gpu_fault.is_some()
        || process.first_nonfinite.is_some()
        || process.first_overrun.is_some()
}

fn costs(page: &mut Page, report: &Report, process: &Process) {
    if process.has_no_source {
        baseline::usage_line(page, process);
    } else {
        time::largest_rows(page, process);
    }
    profile::largest(page, process);
    gpu::usage(page, process);
    files::line(page, process);
    memory::peak_line(page, process);
    heap::line(page, process);
    energy::total_line(page, report);
    findings::line(page, report);
}

fn folding(page: &mut Page, process: &Process) {
    if let Some(until) = process.folded_until_ns {
        let waited = match process.fold_wait_ns {
            0 => "never waited".into(),
            ns => format!("waited {}", units::time(ns)),
        };
        let until = units::time(until);
        page.line(
            DIM,
            &format!(
                "Events before {until} are kept only as totals. The program {waited} for that."
            ),
        );
    }
}

fn command(words: &[String]) -> String {
    words.iter().map(|word| shell_word(word.as_bytes())).collect::<Vec<_>>().join(" ")
}

fn about(process: &Process) -> String {
    let rank = process.rank.map_or(String::new(), |rank| format!("rank {rank}, "));
    let sources = process.sources.iter().map(|(name, version)| match (name.as_str(), version) {
        ("kokkos", _) => {
            format!("Kokkos {}", process.declared.get("Kokkos Version").map_or("", |it| it))
                .trim()
                .into()
        }
        ("pytorch", version) => format!("PyTorch {}", version.as_deref().unwrap_or_default()),
        ("openmp", _) => "OpenMP".into(),
        ("mpi", Some(version)) => version.clone(),
        ("api", _) => "wakeline.h".into(),
        (name, version) => {
            let toolkit = toolkits().find(|it| it.tracer == name);
            let title = toolkit.map_or(name.to_uppercase(), |it| it.tracer_title.into());
            version.iter().fold(title, |title, version| format!("{title} {version}"))
        }
    });
    let threads =
        (!process.has_no_source).then(|| counted(process.threads as u64, "recorded thread"));
    let parts =
        [format!("{rank}pid {} on {}", process.pid, process.host)].into_iter().chain(threads);
    parts.chain(sources).collect::<Vec<String>>().join(", ")
}

/// A check that checked nothing must not pass for a clean one, so that comes before all else. Gives
/// the warnings that are still to be shown.
fn lead<'a>(page: &mut Page, report: &'a Report, prefix: &str) -> Vec<&'a Warning> {
    let warnings = &report.warnings;
    let first = warnings.first().filter(|first| first.is(Code::NothingChecked));
    first.inspect(|first| page.paragraph(CAUTION, prefix, &first.message));
    warnings
        .iter()
        .filter(|it| !(report.is_only_sampled && it.is(Code::NoSource)))
        .filter(|it| !stretch::is_an_opening(it))
        .filter(|it| first.is_none_or(|first| !first.message.ends_with(&it.message)))
        .collect()
}

/// What several processes say is shown once.
fn warnings(page: &mut Page, warnings: &[impl Borrow<Warning>]) {
    fn gist(warning: &Warning) -> (&str, &str) {
        let own = warning.message.strip_prefix("pid ").and_then(|it| Some(it.split_once(": ")?.1));
        (
            &warning.code,
            if warning.is(Code::NoSymbols) { "" } else { own.unwrap_or(&warning.message) },
        )
    }
    let mut seen = foldhash::HashSet::default();
    let distinct = warnings.iter().map(Borrow::borrow).filter(|it| seen.insert(gist(it)));
    let shown = Vec::from_iter(distinct.take(WARNINGS_SHOWN));
    shown.iter().for_each(|warning| page.paragraph(CAUTION, "Warning: ", &warning.message));
    if let unlisted @ 1.. = warnings.len() - shown.len() {
        page.line(DIM, &format!("{} in --json", counted(unlisted as u64, "more warning")));
    }
}
