use backspool::summary::{ThreadSummary, newest_threads};
use backspool::{ErrorKind, ThreadInfo};

use crate::failure::Outcome;
use crate::invocation::Invocation;
use crate::output::{BOLD, Output, local_time, one_line, warn};

/// Lists every user's threads, or those of `--user`.
pub fn run(cli: &Invocation, out: &mut Output) -> Outcome {
    let store = cli.open_or_create()?;
    let (threads, damage) = match cli.user {
        Some(_) => newest_threads(cli.owner_in(&store)?.threads())?,
        None => newest_threads(store.threads())?,
    };
    damage.iter().for_each(|damage| warn(&damage.to_string()));
    if out.json {
        return out.json(&threads.iter().map(ThreadSummary::from).collect::<Vec<_>>());
    }
    if threads.is_empty() {
        return writeln!(
            out,
            "No threads yet. `backspool save` starts one for the current folder."
        );
    }
    let width =
        threads.iter().map(|info| info.owner.chars().count()).fold("USER".len(), usize::max);
    writeln!(
        out,
        "{BOLD}{:19}  {:12}  VERSIONS  CHECKPOINTS  {:width$}  NAME{BOLD:#}",
        "UPDATED", "KIND", "USER"
    )?;
    threads.iter().try_for_each(|info| {
        let (time, kind, name) =
            (local_time(info.updated_at), info.kind.to_string(), one_line(&info.name));
        writeln!(
            out,
            "{time}  {kind:12}  {:8}  {:11}  {:width$}  {name}",
            info.versions, info.checkpoints, info.owner
        )
    })
}

/// Warns of a damaged thread, so that it does not hide all the others.
pub fn readable(info: backspool::Result<ThreadInfo>) -> Option<Outcome<ThreadInfo>> {
    match info {
        Err(damage) if damage.kind() == ErrorKind::Damaged => {
            warn(&damage.to_string());
            None
        }
        info => Some(info.map_err(Into::into)),
    }
}
