//! Checkpoints, items and differences, as people read them.

use backspool::Checkpoint;
use backspool::compare::{Comparison, Difference, SlotDiff, Words};
use backspool::contents::Shown;
use backspool::summary::CheckpointSummary;
use backspool::training::{TensorChange, TensorInfo};

use crate::failure::Outcome;
use crate::files;
use crate::output::{BOLD, CYAN, DIM, GREEN, Output, RED, YELLOW, local_time, one_line, safe};
use backspool::plain_text;

/// How many characters of unchanged text are shown on each side of a change.
const CONTEXT: usize = 80;

/// `v3` for a version, and otherwise the short id.
pub fn name(checkpoint: &Checkpoint) -> String {
    checkpoint
        .version()
        .map_or_else(|| checkpoint.id().short(), |version| format!("v{}", version.number))
}

/// One line of `log`.
pub fn log_line(out: &mut Output, summary: &CheckpointSummary, gist: &str) -> Outcome {
    write!(
        out,
        "{YELLOW}{}{YELLOW:#}  {DIM}{}{DIM:#}  ",
        &summary.id[..8],
        local_time(summary.created_at)
    )?;
    match (summary.version, &summary.source) {
        (Some(number), _) => write!(out, "{BOLD}v{number}{BOLD:#}")?,
        (None, Some(source)) if summary.reason == "fork" => {
            write!(out, "fork of {}", &source[..8])?;
        }
        (None, Some(source)) => write!(out, "{} to {}", summary.reason, &source[..8])?,
        (None, None) => write!(out, "{}", one_line(&summary.reason))?,
    }
    if let Some(title) = summary.title.as_deref().filter(|title| !title.is_empty()) {
        write!(out, " {}", one_line(title))?;
    }
    if let Some(key) = summary.key.as_ref().filter(|key| !key.namespace.is_empty()) {
        write!(out, " in {}", one_line(&key.namespace))?;
    }
    if !gist.is_empty() {
        write!(out, "  {DIM}{}{DIM:#}", one_line(gist))?;
    }
    summary.step.map_or(Ok(()), |step| write!(out, "  step {step}"))?;
    summary
        .metrics
        .iter()
        .try_for_each(|(name, value)| write!(out, "  {}={value}", one_line(name)))?;
    let marks = [(summary.active, "active"), (summary.head, "head")];
    marks
        .iter()
        .filter(|(set, _)| *set)
        .try_for_each(|(_, mark)| write!(out, " {GREEN}({mark}){GREEN:#}"))?;
    writeln!(out)
}

/// A message, a step or a todo in words; any other item as it is.
pub fn item(item: &Shown) -> String {
    let text = match item {
        Shown::Json(json) => {
            plain_text::describe(json.get()).unwrap_or_else(|| json.get().to_owned())
        }
        Shown::Text(text) => text.clone(),
        Shown::Binary { hex } => format!("({} bytes)", hex.len() / 2),
    };
    safe(&text).into_owned()
}

pub fn heading(out: &mut Output, slot: &str) -> Outcome {
    writeln!(out, "{CYAN}{BOLD}== {} =={BOLD:#}", one_line(slot))
}

pub fn comparison(out: &mut Output, comparison: &Comparison) -> Outcome {
    match out.json {
        true => out.json(comparison),
        false => comparison.slots.iter().try_for_each(|slot| slot_diff(out, slot)),
    }
}

fn slot_diff(out: &mut Output, SlotDiff { slot, difference }: &SlotDiff) -> Outcome {
    heading(out, slot)?;
    match difference {
        Difference::Words(stretches) => words(out, stretches),
        Difference::Files(changes) => {
            changes.iter().try_for_each(|change| files::print_change(out, change))
        }
        Difference::Tensors(changes) => {
            changes.iter().try_for_each(|change| tensor_change(out, change))
        }
        Difference::Items(changes) => changes.iter().try_for_each(|change| {
            writeln!(out, "{DIM}@ {}{DIM:#}", change.new_start + 1)?;
            // If only fields that `item` leaves out have changed, the whole JSON must show.
            let alike = change.removed.iter().map(item).eq(change.added.iter().map(item));
            for (items, sign, style) in [(&change.removed, '-', RED), (&change.added, '+', GREEN)] {
                for shown in items {
                    let text = match shown {
                        Shown::Json(json) if alike => safe(json.get()).into_owned(),
                        _ => item(shown),
                    };
                    text.split('\n')
                        .try_for_each(|line| writeln!(out, "{style}{sign} {line}{style:#}"))?;
                }
            }
            Ok(())
        }),
    }
}

fn tensor_change(out: &mut Output, change: &TensorChange) -> Outcome {
    let describe = |info: &Option<TensorInfo>| {
        info.as_ref().map_or("nothing".to_owned(), |info| {
            format!("{}{:?}", one_line(&info.dtype), info.shape)
        })
    };
    write!(out, "{YELLOW}{}{YELLOW:#}  ", one_line(&change.name))?;
    let Some(changed) = change.changed else {
        return writeln!(out, "{} -> {}", describe(&change.old), describe(&change.new));
    };
    write!(out, "{:.1}% of {} changed", 100.0 * changed, describe(&change.new))?;
    change.max_difference.map_or(Ok(()), |max| write!(out, ", by up to {max:.2e}"))?;
    change.relative_difference.map_or(Ok(()), |share| write!(out, ", {share:.2e} of its norm"))?;
    writeln!(out)
}

/// In the notation of `git diff --word-diff`.
fn words(out: &mut Output, stretches: &[Words]) -> Outcome {
    for (index, stretch) in stretches.iter().enumerate() {
        match stretch {
            Words::Removed(text) => write!(out, "{RED}[-{}-]{RED:#}", safe(text))?,
            Words::Added(text) => write!(out, "{GREEN}{{+{}+}}{GREEN:#}", safe(text))?,
            Words::Same(text) => {
                let after_change = if index == 0 { 0 } else { text.floor_char_boundary(CONTEXT) };
                let before_change = match index + 1 == stretches.len() {
                    true => text.len(),
                    false => text.floor_char_boundary(text.len().saturating_sub(CONTEXT)),
                };
                if after_change + CONTEXT >= before_change {
                    write!(out, "{}", safe(text))?;
                } else {
                    let (first, last) = (safe(&text[..after_change]), safe(&text[before_change..]));
                    write!(
                        out,
                        "{first}{DIM}{}…\n{DIM:#}{last}",
                        if index == 0 { "" } else { "\n" }
                    )?;
                }
            }
        }
    }
    writeln!(out)
}
