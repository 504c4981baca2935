//! Folders, as whole processes, beside a shadow git repository and restic.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::corpus::{Corpus, sysroot};
use crate::hooks::Agent;
use crate::measure::{Figure, Target, disk_usage, median, peak_memory, row, scratch, seconds};
use crate::server::backspool;

/// A working folder, and a place for each tool's history of it.
struct Bench {
    scratch: TempDir,
    files: Vec<PathBuf>,
}

impl Bench {
    /// Copies real files: the sources of Rust crates, then C headers, documentation and libraries.
    fn with_files(count: usize) -> Result<Self> {
        let mut bench = Self { scratch: scratch()?, files: Vec::new() };
        fs::create_dir(bench.path("work"))?;
        let crates = std::env::var_os("CARGO_HOME")
            .map_or_else(|| std::env::home_dir().unwrap_or_default().join(".cargo"), PathBuf::from);
        let sources = [
            crates.join("registry/src"),
            "/usr/include".into(),
            sysroot()?.join("share"),
            "/usr/lib".into(),
            "/usr/share".into(),
        ];
        for (number, source) in sources.iter().enumerate() {
            let mut walk = ignore::WalkBuilder::new(source);
            let found = walk.standard_filters(false).sort_by_file_name(Ord::cmp).build().flatten();
            let found = found.filter(|entry| {
                entry.metadata().is_ok_and(|file| file.is_file() && file.len() < 1 << 20)
            });
            for entry in found.take(count - bench.files.len()) {
                let copy = bench
                    .path("work")
                    .join(number.to_string())
                    .join(entry.path().strip_prefix(source)?);
                fs::create_dir_all(copy.with_file_name(""))?;
                fs::write(&copy, fs::read(entry.path())?)?;
                bench.files.push(copy);
            }
        }
        ensure!(bench.files.len() == count, "this machine has too few files to copy");
        bench.files.retain(|file| file.extension().is_some_and(|end| end == "rs" || end == "h"));
        flush()?;
        Ok(bench)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn prepare<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.current_dir(self.path("work")).env("HOME", self.path("home")).stdout(Stdio::null())
    }

    fn time(&self, command: &mut Command) -> Result<f64> {
        seconds(|| {
            ensure!(self.prepare(command).status()?.success(), "{command:?} failed");
            Ok(())
        })
    }

    fn ours(&self, words: &[&str]) -> Result<f64> {
        self.time(backspool(&self.path("store"))?.args(words))
    }

    fn git(&self, commands: &[&[&str]]) -> Result<f64> {
        let run = |words: &&[&str]| {
            let mut git = Command::new("git");
            git.env("GIT_DIR", self.path("shadow")).env("GIT_WORK_TREE", self.path("work"));
            self.time(
                git.args([
                    "-c",
                    "user.name=Bench",
                    "-c",
                    "user.email=bench@example.com",
                    "-c",
                    "gc.auto=0",
                ])
                .args(*words),
            )
        };
        commands.iter().map(run).sum()
    }

    fn git_snapshot(&self) -> Result<f64> {
        self.git(&[&["add", "-A"], &["write-tree"]])
    }

    fn restic(&self, words: &[&str]) -> Result<f64> {
        let mut restic = Command::new("restic");
        self.time(
            restic
                .env("RESTIC_REPOSITORY", self.path("restic"))
                .env("RESTIC_PASSWORD", "bench")
                .args(words),
        )
    }

    fn size(&self, name: &str) -> Result<Figure> {
        disk_usage(&self.path(name)).map(Figure::Bytes)
    }

    fn edit_three(&self, corpus: &mut Corpus) -> Result<()> {
        (0..3).try_for_each(|_| {
            append(&self.files[corpus.random.usize(..self.files.len())], corpus.text(80).as_bytes())
        })
    }
}

fn append(file: &Path, bytes: &[u8]) -> Result<()> {
    Ok(File::options().append(true).create(true).open(file)?.write_all(bytes)?)
}

/// So that no tool pays for another's writes, and so that both can trust their stat caches.
fn flush() -> Result<()> {
    Command::new("sync").status()?;
    std::thread::sleep(Duration::from_millis(1100));
    Ok(())
}

pub fn small(corpus: &mut Corpus) -> Result<()> {
    compare(corpus, 500, "500", 1.0).map(drop)
}

pub fn medium(corpus: &mut Corpus) -> Result<()> {
    compare(corpus, 5000, "5,000", 1.0).map(drop)
}

pub fn large(corpus: &mut Corpus) -> Result<()> {
    let bench = compare(corpus, 100_000, "100,000", 2.0)?;
    let before = disk_usage(&bench.path("store"))?;
    let step = |_| bench.edit_three(corpus).and_then(|()| bench.ours(&["save"]));
    let times = (0..1000).map(step).collect::<Result<Vec<f64>>>()?;
    let each = Figure::Bytes((disk_usage(&bench.path("store"))? - before) / 1000);
    row(
        "100,000 files: growth for three changes",
        each,
        "the target",
        Figure::Bytes(32_000),
        Target::AtMost(1.0),
    );
    row(
        "100,000 files: the 1,000th such save",
        median(&times[950..]),
        "the first",
        median(&times[..50]),
        Target::AtMost(1.3),
    );
    Ok(())
}

fn compare(corpus: &mut Corpus, count: usize, label: &str, gain: f64) -> Result<Bench> {
    let (bench, label) = (Bench::with_files(count)?, |what: &str| format!("{label} files: {what}"));
    bench.git(&[&["init", "-q"]])?;
    bench.restic(&["init"])?;
    let ours = Figure::Seconds(bench.ours(&["save"])?);
    flush()?;
    let restic = Figure::Seconds(bench.restic(&["backup", "."])?);
    flush()?;
    row(
        &label("first snapshot"),
        ours,
        "git",
        Figure::Seconds(bench.git_snapshot()?),
        Target::Better(4.0),
    );
    row("", ours, "restic", restic, Target::None);
    row(
        &label("its size"),
        bench.size("store")?,
        "git",
        bench.size("shadow")?,
        Target::AtMost(1.0),
    );
    row("", bench.size("store")?, "restic", bench.size("restic")?, Target::None);
    bench.git(&[&["commit", "-qm", "first"]])?;
    flush()?;

    for (what, edits) in [("nothing changed", false), ("three changed", true)] {
        let (mut ours, mut git) = (Vec::new(), Vec::new());
        for _ in 0..21 {
            edits.then(|| bench.edit_three(corpus)).transpose()?;
            ours.push(bench.ours(&["save"])?);
            git.push(bench.git_snapshot()?);
        }
        row(&label(what), median(&ours), "git", median(&git), Target::Better(gain));
        row(
            "",
            median(&ours),
            "restic",
            Figure::Seconds(bench.restic(&["backup", "."])?),
            Target::None,
        );
    }

    let (mut agent, mut ours, mut git) =
        (Agent::new(&bench.path("store"), &bench.path("work"))?, Vec::new(), Vec::new());
    for _ in 0..21 {
        agent.tool("PreToolUse", "Bash")?;
        bench.edit_three(corpus)?;
        ours.push(agent.tool("PostToolUse", "Bash")?);
        git.push(bench.git_snapshot()?);
    }
    row(
        &label("hook after three changed"),
        median(&ours),
        "git",
        median(&git),
        Target::Better(gain),
    );

    bench.ours(&["save"])?;
    bench.git(&[&["commit", "-qm", "second"]])?;
    flush()?;
    let (mut ours, mut git) = (Vec::new(), Vec::new());
    for _ in 0..21 {
        let random = corpus.random.clone();
        bench.edit_three(corpus)?;
        ours.push(bench.ours(&["restore", "v44"])?);
        // The same three, so that neither tool finds other files touched.
        corpus.random = random;
        bench.edit_three(corpus)?;
        git.push(bench.git(&[&["reset", "-q", "--hard"], &["clean", "-qfd"]])?);
    }
    row(&label("restore three"), median(&ours), "git", median(&git), Target::Better(gain));
    Ok(bench)
}

pub fn big_files(corpus: &mut Corpus) -> Result<()> {
    let bench = Bench::with_files(0)?;
    let (file, mut block) = (bench.path("work/big"), vec![0; 10_000_000]);
    let mut grow = |blocks: usize| {
        (0..blocks).try_for_each(|_| {
            corpus.random.fill(&mut block);
            append(&file, &block)
        })
    };
    grow(10)?;
    bench.git(&[&["init", "-q"]])?;
    let snapshot = || -> Result<[u64; 2]> {
        bench.ours(&["save"]).and(bench.git_snapshot())?;
        // There is no garbage, but this empties the catalog's log, whose size comes and goes.
        bench.ours(&["gc"])?;
        Ok([disk_usage(&bench.path("store"))?, disk_usage(&bench.path("shadow"))?])
    };
    let before = snapshot()?;
    append(&file, b"!")?;
    let after = snapshot()?;
    let [ours, git] = [0, 1].map(|tool| Figure::Bytes(after[tool] - before[tool]));
    row(
        "One byte appended to 100 MB",
        ours,
        "the target",
        Figure::Bytes(1_000_000),
        Target::AtMost(1.0),
    );
    row("", ours, "git", git, Target::None);

    grow(490)?;
    for (what, words) in
        [("saving", &["save", "--max-file-size", "6GB"][..]), ("restoring", &["restore", "v3"])]
    {
        let (memory, time) =
            peak_memory(bench.prepare(backspool(&bench.path("store"))?.args(words)))?;
        ensure!(fs::metadata(&file)?.len() > 5_000_000_000, "the file is not whole");
        row(
            &format!("Memory for {what} 5 GB, in {time}"),
            memory,
            "the target",
            Figure::Bytes(300_000_000),
            Target::AtMost(1.0),
        );
        fs::remove_file(&file)?;
    }
    Ok(())
}
