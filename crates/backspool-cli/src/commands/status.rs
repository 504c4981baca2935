use serde_json::json;

use crate::failure::Outcome;
use crate::invocation::Invocation;
use crate::output::{Output, count, one_line, size};

pub fn run(cli: &Invocation, out: &mut Output) -> Outcome {
    let (location, store) = (cli.location()?, cli.open()?);
    let (mut threads, mut checkpoints, mut versions) = (0_u64, 0, 0);
    for info in store.threads() {
        let info = info?;
        threads += 1;
        checkpoints += u64::from(info.checkpoints);
        versions += u64::from(info.versions);
    }
    let (location, bytes) = (location.to_string_lossy(), store.size()?);
    if out.json {
        return out.json(&json!({
            "store": location,
            "format": backspool::format::CURRENT,
            "size_bytes": bytes,
            "threads": threads,
            "checkpoints": checkpoints,
            "versions": versions,
        }));
    }
    writeln!(out, "Store:   {} ({})", one_line(&location), size(bytes))?;
    let (checkpoints, versions) = (count(checkpoints, "checkpoint"), count(versions, "version"));
    writeln!(out, "Holds:   {}, {checkpoints}, {versions}", count(threads, "thread"))
}
