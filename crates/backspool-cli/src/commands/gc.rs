use backspool::upkeep;
use serde_json::json;

use crate::failure::Outcome;
use crate::invocation::Invocation;
use crate::output::{Output, count, size};

pub fn run(cli: &Invocation, out: &mut Output) -> Outcome {
    let store = cli.open()?;
    let pruned = upkeep::apply_stored_policies(&store)?;
    let collection = upkeep::collect(&store)?;
    let (after, freed) =
        (collection.size_after, collection.size_before.saturating_sub(collection.size_after));
    if pruned > 0 && !out.json {
        writeln!(out, "Stored policies removed {}.", count(pruned, "checkpoint"))?;
    }
    out.report(
        &json!({"pruned": pruned, "freed_bytes": freed, "size_bytes": after}),
        format_args!("Freed {}. The store is now {}.", size(freed), size(after)),
    )
}
