use backspool::folder::Folder;
use backspool::summary::ThreadSummary;
use serde_json::json;

use crate::failure::Outcome;
use crate::invocation::Invocation;
use crate::output::{Output, count, local_time, one_line, size};

pub fn run(cli: &Invocation, out: &mut Output) -> Outcome {
    let (location, store) = (cli.location()?, cli.open_or_create()?);
    let (mut threads, mut checkpoints, mut versions) = (0_u64, 0, 0);
    for info in store.threads().filter_map(super::threads::readable) {
        let info = info?;
        threads += 1;
        checkpoints += u64::from(info.checkpoints);
        versions += u64::from(info.versions);
    }
    let (location, bytes) = (location.to_string_lossy(), store.size()?);
    // From within the store's own folder there is nothing to find.
    let folder = Folder::find(&cli.owner_in(&store)?, std::env::current_dir()?).unwrap_or(None);
    let here = folder.map(|folder| folder.thread().info()).transpose()?;
    if out.json {
        return out.json(&json!({
            "store": location,
            "format": backspool::format::CURRENT,
            "size_bytes": bytes,
            "threads": threads,
            "checkpoints": checkpoints,
            "versions": versions,
            "folder_threads": here.iter().map(ThreadSummary::from).collect::<Vec<_>>(),
        }));
    }
    writeln!(out, "Store:   {} ({})", one_line(&location), size(bytes))?;
    let (checkpoints, versions) = (count(checkpoints, "checkpoint"), count(versions, "version"));
    writeln!(out, "Holds:   {}, {checkpoints}, {versions}", count(threads, "thread"))?;
    match here {
        Some(info) => writeln!(
            out,
            "Folder:  {}, {}, last written {}",
            one_line(&info.name),
            count(info.versions, "version"),
            local_time(info.updated_at)
        ),
        None => writeln!(out, "Folder:  no thread; `backspool save` starts one"),
    }
}
