//! Changes to one slot, gathered in memory and then stored as a new value.

use std::ops::Range;

use super::builder::TreeBuilder;
use super::segment::Tail;
use super::tree::Root;
use super::value::Form;
use super::{Item, Value, log_writer};
use crate::catalog::Batch;
use crate::{Result, Upload};

/// The form that a slot takes if it starts empty. Otherwise it keeps the form that it has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Log,
    Tree,
}

/// A new sequence, described in terms of an old one.
pub struct Edit {
    base: Value,
    /// None is empty, and those that keep items do so in ascending order.
    runs: Vec<Run>,
    layout: Layout,
}

pub enum Run {
    Kept(Range<u64>),
    New(Vec<Item>),
}

impl Run {
    fn len(&self) -> u64 {
        match self {
            Self::Kept(range) => range.end - range.start,
            Self::New(items) => items.len() as u64,
        }
    }

    fn split_off(&mut self, at: u64) -> Self {
        match self {
            Self::Kept(range) => {
                let middle = range.start + at;
                Self::Kept(middle..std::mem::replace(&mut range.end, middle))
            }
            Self::New(items) => Self::New(items.split_off(at as usize)),
        }
    }
}

impl Edit {
    /// Replaces each of the ascending, disjoint ranges of `base` with its items.
    pub fn new(
        base: Value,
        layout: Layout,
        splices: impl IntoIterator<Item = (Range<u64>, Vec<Item>)>,
    ) -> Self {
        let (len, mut next) = (base.len(), 0);
        let mut edit = Self { base, runs: Vec::new(), layout };
        for (removed, added) in splices {
            edit.push(Run::Kept(next..removed.start));
            edit.push(Run::New(added));
            next = removed.end;
        }
        edit.push(Run::Kept(next..len));
        edit
    }

    pub fn base(&self) -> &Value {
        &self.base
    }

    pub fn len(&self) -> u64 {
        self.runs.iter().map(Run::len).sum()
    }

    pub fn new_items(&self) -> impl Iterator<Item = &Item> {
        self.runs.iter().flat_map(|run| match run {
            Run::Kept(_) => &[][..],
            Run::New(items) => items,
        })
    }

    /// Whether the result is just `base`.
    pub fn changes_nothing(&self) -> bool {
        self.new_items().next().is_none() && self.len() == self.base.len()
    }

    /// Replaces a range of the sequence as it now stands.
    pub fn splice(&mut self, removed: Range<u64>, added: Vec<Item>) {
        let after = self.split_off(removed.end);
        self.split_off(removed.start);
        self.push(Run::New(added));
        after.into_iter().for_each(|run| self.push(run));
    }

    fn split_off(&mut self, mut at: u64) -> Vec<Run> {
        for index in 0..self.runs.len() {
            if at < self.runs[index].len() {
                let mut after = vec![self.runs[index].split_off(at)];
                after.extend(self.runs.drain(index + 1..));
                self.runs.pop_if(|run| run.len() == 0);
                return after;
            }
            at -= self.runs[index].len();
        }
        Vec::new()
    }

    fn push(&mut self, run: Run) {
        match (self.runs.last_mut(), run) {
            (_, run) if run.len() == 0 => {}
            (Some(Run::New(last)), Run::New(items)) => last.extend(items),
            (Some(Run::Kept(last)), Run::Kept(range)) if last.end == range.start => {
                last.end = range.end;
            }
            (_, run) => self.runs.push(run),
        }
    }

    /// Stages the new chunks in `upload` and the new blocks in `batch`.
    pub fn store(self, upload: &Upload, batch: &mut Batch, tail: &mut Tail) -> Result<Value> {
        let Self { base, mut runs, layout } = self;
        for run in &mut runs {
            if let Run::New(items) = run {
                upload.adopt(items.iter().flat_map(Item::blobs))?;
                *items = items.drain(..).map(|item| item.spill(upload)).collect::<Result<_>>()?;
            }
        }
        let form = match base.form {
            Form::Tree(root) => store_tree(Some(root), runs, upload)?,
            Form::Log(log) if layout == Layout::Tree && log.len() == 0 => {
                store_tree(None, runs, upload)?
            }
            Form::Log(log) => Form::Log(log_writer::store(log, runs, upload, batch, tail)?),
        };
        Ok(Value { form, origin: None })
    }
}

fn store_tree(old: Option<Root>, runs: Vec<Run>, upload: &Upload) -> Result<Form> {
    let (mut builder, last) = (TreeBuilder::new(upload), runs.len().saturating_sub(1));
    if let Some(old) = old {
        let mut seams = Vec::new();
        for (index, run) in runs.iter().enumerate() {
            if let Run::Kept(kept) = run {
                seams.extend((index > 0 || kept.start > 0).then_some(kept.start));
                seams.extend((index < last || kept.end < old.count).then_some(kept.end - 1));
            }
        }
        builder.prefetch(old, &seams)?;
    }
    for (index, run) in runs.into_iter().enumerate() {
        match run {
            Run::Kept(kept) => {
                builder.keep(old.expect("part of it is kept"), kept, index == last)?;
            }
            Run::New(items) => items.into_iter().try_for_each(|item| builder.push(item))?,
        }
    }
    Ok(builder.finish()?.map_or_else(Form::default, Form::Tree))
}
