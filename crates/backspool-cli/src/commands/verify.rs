use backspool::Damage;
use serde_json::json;

use crate::failure::{Failure, Outcome};
use crate::invocation::Invocation;
use crate::output::{Output, RED, count, one_line, size};

pub fn run(cli: &Invocation, out: &mut Output) -> Outcome {
    let found = cli.open()?.verify()?;
    if out.json {
        let describe = |damage: &Damage| {
            let (owner, thread) = damage.thread.clone().unzip();
            let checkpoint = damage.checkpoint.map(|id| id.to_string());
            json!({"owner": owner, "thread": thread, "checkpoint": checkpoint, "problem": damage.problem})
        };
        out.json(&json!({
            "ok": found.damage.is_empty(),
            "threads": found.threads,
            "checkpoints": found.checkpoints,
            "bytes": found.bytes,
            "damage": found.damage.iter().map(describe).collect::<Vec<_>>(),
        }))?;
    } else {
        for Damage { thread, checkpoint, problem, .. } in &found.damage {
            write!(out, "{RED}damaged{RED:#}")?;
            checkpoint.map_or(Ok(()), |id| write!(out, " checkpoint {} of", id.short()))?;
            thread
                .iter()
                .try_for_each(|(owner, name)| write!(out, " thread {name:?} (user {owner:?})"))?;
            writeln!(out, ": {}", one_line(problem))?;
        }
        let (checkpoints, threads) =
            (count(found.checkpoints, "checkpoint"), count(found.threads, "thread"));
        let verdict = if found.damage.is_empty() { " All is well." } else { "" };
        writeln!(
            out,
            "Checked {checkpoints} in {threads}, {} of content.{verdict}",
            size(found.bytes)
        )?;
    }
    match found.damage.len() {
        0 => Ok(()),
        problems => Err(Failure::new(format!("found {}", count(problems, "problem"))).hint(format!(
            "checkpoints that are not listed are sound, and {} puts them all in a new store. Saving \
             the same content again mends the others",
            cli.command("copy --salvage NEW_STORE")
        ))),
    }
}
