//! The differences between two checkpoints, in the terms of their thread's kind.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::Serialize;
use utoipa::ToSchema;

use crate::contents::{Shape, Shown, history_rows, is_private};
use crate::conversation::{Todo, todos};
use crate::folder::{FileChange, Listing};
use crate::graph::view;
use crate::training::{TensorChange, compare_tensors};
use crate::{
    Change, Checkpoint, CheckpointId, Item, Kind, Result, Selector, Sequence, Thread,
    differing_ranges, json,
};

/// How two checkpoints differ.
#[derive(Debug, Serialize, ToSchema)]
pub struct Comparison {
    /// The id of the old one.
    pub from: String,
    /// The id of the new one.
    pub to: String,
    /// The slots that differ, in order of name.
    pub slots: Vec<SlotDiff>,
}

/// How one slot differs.
#[derive(Debug, Serialize, ToSchema)]
pub struct SlotDiff {
    /// The slot's name.
    pub slot: String,
    /// What changed in it.
    #[serde(flatten)]
    pub difference: Difference,
}

/// What changed in a slot.
#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Difference {
    /// A document, word by word, from beginning to end.
    Words(Vec<Words>),
    /// A list.
    Items(Vec<ItemChange>),
    /// A folder: `{path, old, new}` for each path that differs.
    #[schema(value_type = Vec<Object>)]
    Files(Vec<FileChange>),
    /// A run's tensors.
    Tensors(Vec<TensorChange>),
}

/// A stretch of a document.
#[derive(Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(tag = "op", content = "text", rename_all = "snake_case")]
pub enum Words {
    /// In both.
    Same(String),
    /// Only in the old one.
    Removed(String),
    /// Only in the new one.
    Added(String),
}

/// A stretch of a list that was replaced.
#[derive(Debug, Serialize, ToSchema)]
pub struct ItemChange {
    /// Its index in the old list.
    pub old_start: usize,
    /// Its index in the new list.
    pub new_start: usize,
    /// What the old list has there.
    #[schema(value_type = Vec<Value>)]
    pub removed: Vec<Shown>,
    /// What the new list has there.
    #[schema(value_type = Vec<Value>)]
    pub added: Vec<Shown>,
}

/// What to compare the present with when nothing is named: the active version, or else the newest
/// one, or else the checkpoint before the head.
pub fn baseline(thread: &Thread) -> Result<Checkpoint> {
    let info = thread.info()?;
    let active = info.active_version.map(|number| thread.select(&Selector::Version(number)));
    let earlier = || thread.checkpoints_before(info.head.map_or(0, CheckpointId::position)).next();
    active
        .or_else(|| thread.versions().next())
        .or_else(earlier)
        .unwrap_or_else(|| thread.select(&Selector::Latest))
}

/// Compares two checkpoints. What they share in storage is not read.
pub fn compare(kind: Kind, old: &Checkpoint, new: &Checkpoint) -> Result<Comparison> {
    let mut diffs = if kind == Kind::Graph { compare_channels(old, new)? } else { Vec::new() };
    for slot in new
        .slots_changed_from(Some(old))
        .into_iter()
        .filter(|slot| kind != Kind::Graph && !is_private(slot))
    {
        let (before, after) = (old.slot(slot), new.slot(slot));
        let difference = match (Shape::of(kind, old, slot)?, Shape::of(kind, new, slot)?) {
            (Shape::Text | Shape::Json, _) | (_, Shape::Text | Shape::Json) => {
                Difference::Words(compare_words(&before.text()?, &after.text()?))
            }
            (Shape::Files, _) => Difference::Files(Listing::of(old).changes_to(&Listing::of(new))?),
            (Shape::Tensors, _) => Difference::Tensors(compare_tensors(old, new)?),
            (Shape::History, _) => {
                Difference::Items(compare_lists(&history_rows(&before)?, &history_rows(&after)?))
            }
            (Shape::Todos, _) => Difference::Items(compare_todos(&before, &after)?),
            _ => {
                // An item of no bytes only holds references.
                let mut changes = before.diff(&after)?;
                changes.retain(|change| {
                    change
                        .removed
                        .iter()
                        .chain(&change.added)
                        .any(|item| !item.bytes().is_empty() || item.references().is_empty())
                });
                Difference::Items(changes.iter().map(ItemChange::from).collect())
            }
        };
        diffs.extend(
            (!difference.is_empty()).then(|| SlotDiff { slot: slot.to_owned(), difference }),
        );
    }
    Ok(Comparison { from: old.id().to_string(), to: new.id().to_string(), slots: diffs })
}

/// The list is stored as one item, and is compared todo by todo.
fn compare_todos(old: &Sequence, new: &Sequence) -> Result<Vec<ItemChange>> {
    let items = |slot| -> Result<Vec<Item>> {
        todos::read(slot)?
            .into_iter()
            .map(|todo| Ok(json::write(&Todo { ordering: None, ..todo })?.into()))
            .collect()
    };
    Ok(compare_lists(&items(old)?, &items(new)?))
}

fn compare_channels(old: &Checkpoint, new: &Checkpoint) -> Result<Vec<SlotDiff>> {
    let (old, new) = (view::channels(old)?, view::channels(new)?);
    let diff = |name: &String| {
        let [before, after] =
            [&old, &new].map(|side| side.get(name).map_or(&[][..], Vec::as_slice));
        SlotDiff { slot: name.clone(), difference: Difference::Items(compare_lists(before, after)) }
    };
    let names: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    Ok(names.into_iter().map(diff).filter(|diff| !diff.difference.is_empty()).collect())
}

fn compare_lists(old: &[Item], new: &[Item]) -> Vec<ItemChange> {
    let change = |(removed, added): (Range<usize>, Range<usize>)| {
        let (old_start, new_start) = (removed.start, added.start);
        ItemChange::from(&Change {
            old_start,
            new_start,
            removed: old[removed].to_vec(),
            added: new[added].to_vec(),
        })
    };
    differing_ranges(old, new).into_iter().map(change).collect()
}

/// Compares two texts word by word.
///
/// ```
/// use backspool::compare::{Words::*, compare_words};
///
/// assert_eq!(
///     compare_words("Tea is very good.", "Tea is rather dull."),
///     [Same("Tea is ".into()), Removed("very good".into()), Added("rather dull".into()), Same(".".into())]
/// );
/// ```
pub fn compare_words(old: &str, new: &str) -> Vec<Words> {
    let (old, new) = (words(old), words(new));
    let mut changes = differing_words(&old, &new);
    // A space that happens to line up would otherwise cut a rewritten phrase into shreds.
    changes.dedup_by(|(next_old, next_new), (last_old, last_new)| {
        let joins = old[last_old.end..next_old.start] == [" "];
        if joins {
            (last_old.end, last_new.end) = (next_old.end, next_new.end);
        }
        joins
    });
    let (mut stretches, mut same_from) = (Vec::new(), 0);
    let mut push = |make: fn(String) -> Words, words: &[&str]| {
        stretches.extend((!words.is_empty()).then(|| make(words.concat())));
    };
    for (removed, added) in changes {
        push(Words::Same, &old[same_from..removed.start]);
        same_from = removed.end;
        push(Words::Removed, &old[removed]);
        push(Words::Added, &new[added]);
    }
    push(Words::Same, &old[same_from..]);
    stretches
}

/// The time to align words grows with the square of how many differ. So long texts are aligned by
/// sentence first, and a long stretch with no sentence in common is taken as replaced.
fn differing_words(old: &[&str], new: &[&str]) -> Vec<(Range<usize>, Range<usize>)> {
    const MOST_WORDS: usize = 16_000;
    if old.len() + new.len() <= MOST_WORDS {
        return differing_ranges(old, new);
    }
    let [before, after] = [old, new].map(|words| {
        words.split_inclusive(|word| ["\n", ".", "。"].contains(word)).collect::<Vec<_>>()
    });
    let [old_starts, new_starts] = [&before, &after].map(|sentences| {
        let ends = sentences.iter().scan(0, |end, sentence| {
            *end += sentence.len();
            Some(*end)
        });
        [0].into_iter().chain(ends).collect::<Vec<_>>()
    });
    let refine = |(removed, added): (Range<usize>, Range<usize>)| {
        let (removed, added) = (
            old_starts[removed.start]..old_starts[removed.end],
            new_starts[added.start]..new_starts[added.end],
        );
        let (was, is) = (&old[removed.clone()], &new[added.clone()]);
        let same_start = was.iter().zip(is).take_while(|(a, b)| a == b).count();
        let same_end = was.iter().rev().zip(is.iter().rev()).take_while(|(a, b)| a == b).count();
        if (was.len() + is.len()).saturating_sub(2 * (same_start + same_end)) > MOST_WORDS {
            return vec![(removed, added)];
        }
        let shift = |range: Range<usize>, by: usize| range.start + by..range.end + by;
        differing_ranges(was, is)
            .into_iter()
            .map(|(a, b)| (shift(a, removed.start), shift(b, added.start)))
            .collect()
    };
    differing_ranges(&before, &after).into_iter().flat_map(refine).collect()
}

/// Runs of letters and digits, and every other character by itself. Scripts from U+2E80 on are
/// mostly written without spaces, so they too go by character.
fn words(text: &str) -> Vec<&str> {
    let in_word = |c: char| c.is_alphanumeric() && c < '\u{2e80}';
    let (mut words, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let end = rest.find(|c| !in_word(c)).unwrap_or(rest.len()).max(first.len_utf8());
        words.push(&rest[..end]);
        rest = &rest[end..];
    }
    words
}

impl Difference {
    fn is_empty(&self) -> bool {
        match self {
            Self::Words(stretches) => stretches.iter().all(|words| matches!(words, Words::Same(_))),
            Self::Items(changes) => changes.is_empty(),
            Self::Tensors(changes) => changes.is_empty(),
            Self::Files(changes) => changes.is_empty(),
        }
    }
}

impl From<&Change> for ItemChange {
    fn from(change: &Change) -> Self {
        let show = |items: &[Item]| items.iter().map(Shown::from).collect();
        let Change { old_start, new_start, .. } = *change;
        Self { old_start, new_start, removed: show(&change.removed), added: show(&change.added) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_texts_keep_their_small_edits_and_unrelated_ones_are_replaced_whole() {
        let text = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            (0..30_000)
                .map(|at| {
                    format!("w{}{}", random.u16(..500), if at % 12 == 11 { ". " } else { " " })
                })
                .collect::<String>()
        };
        let (old, other) = (text(1), text(2));
        let edited = compare_words(&format!("First {old}last"), &format!("Then {old}end"));
        assert_eq!(edited[..2], [Words::Removed("First".into()), Words::Added("Then".into())]);
        assert_eq!(edited[3..], [Words::Removed("last".into()), Words::Added("end".into())]);
        assert_eq!(compare_words(&old, &other).len(), 3);
    }
}
