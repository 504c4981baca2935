//! The engine, through the library.

use anyhow::Result;
use backspool::{Checkpoint, Sequence, Store, Thread};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::corpus::Corpus;
use crate::measure::{Figure, Target, disk_usage, mean, median, row, scratch, seconds};

const LONG: usize = 100_000;

/// Steps 50 to 150 stand for step 100.
const WINDOW: usize = 100;
const ROUNDS: usize = 20;

fn new_thread() -> Result<(TempDir, Thread)> {
    let folder = scratch()?;
    let thread = Store::open(folder.path())?.thread("bench")?;
    Ok((folder, thread))
}

/// Times each of `steps` commits.
fn run(thread: &Thread, corpus: &mut Corpus, steps: usize, edits: bool) -> Result<Vec<f64>> {
    let step = |_| {
        let (added, edited) = (corpus.message().to_string(), corpus.message().to_string());
        let place = corpus.random.usize(..);
        seconds(|| {
            Ok(thread.commit(|draft| {
                draft.append("messages", [added.as_str()])?;
                let earlier = place % draft.len("messages");
                if edits { draft.replace("messages", earlier, edited.as_str()) } else { Ok(()) }
            })?)
        })
    };
    (0..steps).map(step).collect()
}

/// Times steps near 100 and near 100,000 in alternating rounds, so that drift in the disk's speed
/// falls on both. The short threads share a store that holds nothing else.
fn early_and_late(
    corpus: &mut Corpus,
    edits: bool,
    mut between: impl FnMut(&mut Corpus) -> Result<()>,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let ((_a, short), (_b, long)) = (new_thread()?, new_thread()?);
    run(&long, corpus, LONG, edits)?;
    // A write-ahead log is slower to sync until it has reached its full length.
    run(&short, corpus, 500, false)?;
    let (mut early, mut late) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let short = short.owner().thread(&round.to_string())?;
        run(&short, corpus, WINDOW / 2, edits)?;
        early.extend(run(&short, corpus, WINDOW, edits)?);
        late.extend(run(&long, corpus, WINDOW, edits)?);
        between(corpus)?;
    }
    Ok((early, late))
}

pub fn append(corpus: &mut Corpus) -> Result<()> {
    let folder = scratch()?;
    let sqlite = Connection::open(folder.path().join("bare.db"))?;
    sqlite.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (body)",
    )?;
    let insert = |corpus: &mut Corpus| {
        let message = corpus.message().to_string();
        seconds(|| Ok(sqlite.prepare_cached("INSERT INTO t VALUES (?)")?.execute([&message])?))
    };
    (0..1500).try_for_each(|_| insert(corpus).map(drop))?;
    let mut bare = Vec::new();
    let (early, late) = early_and_late(corpus, false, |corpus| {
        (0..WINDOW).try_for_each(|_| insert(corpus).map(|time| bare.push(time)))
    })?;
    row(
        "Append 1 kB and commit",
        mean(&early),
        "a bare SQLite insert",
        mean(&bare),
        Target::AtMost(2.0),
    );
    row("The same at step 100,000", mean(&late), "step 100", mean(&early), Target::AtMost(1.3));
    Ok(())
}

pub fn edit(corpus: &mut Corpus) -> Result<()> {
    let (early, late) = early_and_late(corpus, true, |_| Ok(()))?;
    let measure = "Append, edit a random earlier item, commit, at step 100,000";
    row(measure, mean(&late), "step 100", mean(&early), Target::AtMost(1.3));
    Ok(())
}

pub fn edited_read(corpus: &mut Corpus) -> Result<()> {
    let (_folder, thread) = new_thread()?;
    run(&thread, corpus, 1000, false)?;
    let fresh = thread.get("latest")?.slot("messages");
    for _ in 0..20_000 {
        let (place, message) = (corpus.random.usize(..1000), corpus.message().to_string());
        thread.commit(|draft| draft.replace("messages", place, message.as_str()))?;
    }
    let edited = thread.get("latest")?.slot("messages");
    let time =
        |log: &Sequence| (0..50).map(|_| seconds(|| Ok(log.read(..)?))).collect::<Result<Vec<_>>>();
    row(
        "Read 1,000 messages after 20,000 edits",
        median(&time(&edited)?),
        "before them",
        median(&time(&fresh)?),
        Target::None,
    );
    Ok(())
}

pub fn size(corpus: &mut Corpus) -> Result<()> {
    let (folder, thread) = new_thread()?;
    run(&thread, corpus, 1000, false)?;
    let own = thread.get("latest")?.slot("messages").bytes()?.len() as u64;
    drop(thread);
    let stored = Figure::Bytes(disk_usage(folder.path())?);
    row(
        "1,000 messages with 1,000 checkpoints",
        stored,
        "the messages",
        Figure::Bytes(own),
        Target::AtMost(0.6),
    );
    Ok(())
}

pub fn history(corpus: &mut Corpus) -> Result<()> {
    let ((_a, short), (_b, long)) = (new_thread()?, new_thread()?);
    run(&short.owner().thread("warm-up")?, corpus, 500, false)?;
    run(&short, corpus, 100, false)?;
    run(&long, corpus, LONG, false)?;
    let at = |thread: &Thread, position: usize| -> Result<Checkpoint> {
        Ok(thread.checkpoints_after(position as u32 - 1).next().expect("it was committed")?)
    };
    let [mut forks, mut restores, mut reads] = [(); 3].map(|()| [Vec::new(), Vec::new()]);
    for round in 0..300 {
        for (side, (thread, len)) in [(&short, 100), (&long, LONG)].into_iter().enumerate() {
            let (source, hundredth) =
                (at(thread, len - round % 50)?, at(thread, 100)?.id().to_string());
            forks[side].push(seconds(|| Ok(thread.fork(&source, &round.to_string())?))?);
            restores[side].push(seconds(|| Ok(thread.restore(&source)?))?);
            reads[side].push(seconds(|| Ok(thread.get(&hundredth)?.slot("messages").read(..)?))?);
        }
    }
    for (measure, peer, [short, long]) in [
        ("Fork 100,000 messages", "100 messages", forks),
        ("Restore 100,000 messages", "100 messages", restores),
        ("Read checkpoint 100 of 100,000", "of 100", reads),
    ] {
        row(measure, median(&long), peer, median(&short), Target::AtMost(1.3));
    }
    Ok(())
}
