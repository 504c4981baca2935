//! Timing, sizing, and the rows of the table.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use tempfile::TempDir;

#[derive(Clone, Copy)]
pub enum Figure {
    Seconds(f64),
    Bytes(u64),
    PerSecond(f64),
}

#[derive(Clone, Copy)]
pub enum Target {
    /// Ours over theirs.
    AtMost(f64),
    /// How many times faster, smaller or more ours is.
    Better(f64),
    None,
}

/// Beside the executable, since the system's temporary folder may be in memory, where a sync is free.
pub fn scratch() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(std::env::current_exe()?.with_file_name(""))?)
}

pub fn seconds<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let started = Instant::now();
    std::hint::black_box(work()?);
    Ok(started.elapsed().as_secs_f64())
}

/// Runs a command under GNU time, for its peak resident memory and how long it took.
pub fn peak_memory(command: &Command) -> Result<(Figure, Figure)> {
    let mut timed = Command::new("time");
    timed.args(["--format", "%M"]).arg(command.get_program()).args(command.get_args());
    timed.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let started = Instant::now();
    let done = timed.current_dir(command.get_current_dir().unwrap_or(Path::new("."))).output()?;
    let (time, report) = (started.elapsed().as_secs_f64(), String::from_utf8(done.stderr)?);
    anyhow::ensure!(done.status.success(), "{report}");
    Ok((Figure::Bytes(report.trim().parse::<u64>()? * 1024), Figure::Seconds(time)))
}

pub fn mean(times: &[f64]) -> Figure {
    Figure::Seconds(times.iter().sum::<f64>() / times.len() as f64)
}

pub fn median(times: &[f64]) -> Figure {
    let mut sorted = times.to_vec();
    sorted.sort_by(f64::total_cmp);
    Figure::Seconds(sorted[sorted.len() / 2])
}

/// The disk blocks of every file beneath `folder`, as `du` counts them.
pub fn disk_usage(folder: &Path) -> Result<u64> {
    let mut bytes = 0;
    for entry in ignore::WalkBuilder::new(folder).standard_filters(false).build() {
        bytes += entry?.metadata()?.blocks() * 512;
    }
    Ok(bytes)
}

pub fn row(measure: &str, ours: Figure, peer: &str, theirs: Figure, target: Target) {
    let ratio = ours.value() / theirs.value();
    let gain = if matches!(ours, Figure::PerSecond(_)) { ratio } else { 1.0 / ratio };
    let verdict = |met: bool| if met { "met" } else { "**missed**" };
    let (ratio, target) = match target {
        Target::AtMost(most) => {
            (format!("{ratio:.2}×"), format!("≤ {most}×, {}", verdict(ratio <= most)))
        }
        Target::Better(least) => {
            (format!("{gain:.1}× better"), format!("≥ {least}×, {}", verdict(gain >= least)))
        }
        Target::None => (format!("{ratio:.2}×"), String::new()),
    };
    println!("| {measure} | {ours} | {peer}: {theirs} | {ratio} | {target} |");
}

impl Figure {
    fn value(self) -> f64 {
        match self {
            Self::Seconds(value) | Self::PerSecond(value) => value,
            Self::Bytes(bytes) => bytes as f64,
        }
    }
}

impl std::fmt::Display for Figure {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::Seconds(time @ ..1e-3) => write!(out, "{:.0} µs", time * 1e6),
            Self::Seconds(time @ ..1.0) => write!(out, "{:.1} ms", time * 1e3),
            Self::Seconds(time) => write!(out, "{time:.2} s"),
            Self::Bytes(bytes @ ..2_000_000) => write!(out, "{:.0} kB", bytes as f64 / 1e3),
            Self::Bytes(bytes) => write!(out, "{:.1} MB", bytes as f64 / 1e6),
            Self::PerSecond(rate) => write!(out, "{rate:.0}/s"),
        }
    }
}
