//! Random operations, compared with a model that copies every state whole.

use std::collections::BTreeMap;

use backspool_store::{Checkpoint, ErrorKind, Options, Store};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use crate::support::{State, assert_sound, keep_last, noise, state};

const SLOTS: [&str; 2] = ["a", "b"];

#[derive(Clone, Debug)]
enum Op {
    Append(usize, Vec<Content>),
    Splice(usize, Index, usize, Vec<Content>),
    /// Replaces scattered items, which cuts a log into enough pieces to need a table.
    Scatter(usize, Vec<Index>, Content),
    Set {
        slot: usize,
        tree: bool,
        dropped: Vec<Index>,
        added: Vec<(Index, Content)>,
    },
    Version,
    DeleteVersion(Index),
    Restore(Index, Index),
    Undo,
    Fork(Index),
    Drop,
    Prune(u32),
    Collect,
    Reopen,
}

#[derive(Clone, Copy, Debug)]
struct Content(u8, usize);

impl Content {
    fn bytes(self) -> Vec<u8> {
        noise(self.0.into(), self.1)
    }
}

fn op() -> impl Strategy<Value = Op> {
    let size = prop_oneof![60 => 0..40usize, 30 => 500..3000usize, 1 => 66_000..230_000usize];
    let content = (any::<u8>(), size).prop_map(|(seed, size)| Content(seed, size));
    let contents = |most| prop::collection::vec(content.clone(), 0..most);
    let (slot, index) = (0..SLOTS.len(), any::<Index>);
    let indexes = |most| prop::collection::vec(index(), 0..most);
    let added = prop::collection::vec((index(), content.clone()), 0..4);
    prop_oneof![
        6 => (slot.clone(), contents(3)).prop_map(|(s, c)| Op::Append(s, c)),
        3 => (slot.clone(), contents(90)).prop_map(|(s, c)| Op::Append(s, c)),
        4 => (slot.clone(), index(), 0..30usize, contents(3)).prop_map(|(s, i, n, c)| Op::Splice(s, i, n, c)),
        3 => (slot.clone(), indexes(30), content.clone()).prop_map(|(s, i, c)| Op::Scatter(s, i, c)),
        4 => (slot, any::<bool>(), indexes(4), added)
            .prop_map(|(slot, tree, dropped, added)| Op::Set { slot, tree, dropped, added }),
        2 => Just(Op::Version),
        1 => index().prop_map(Op::DeleteVersion),
        3 => (index(), index()).prop_map(|(t, c)| Op::Restore(t, c)),
        2 => Just(Op::Undo),
        1 => index().prop_map(Op::Fork),
        1 => Just(Op::Drop),
        2 => (0..4u32).prop_map(Op::Prune),
        2 => Just(Op::Collect),
        1 => Just(Op::Reopen),
    ]
}

#[derive(Clone, Default)]
struct ModelThread {
    /// By position: the state, and the number if it is a version.
    history: BTreeMap<u32, (State, Option<u32>)>,
    head: u32,
    last_position: u32,
    last_version: u32,
    active: Option<u32>,
    /// The last restore, the head before it, and the version that was active.
    undo: Option<(u32, u32, Option<u32>)>,
}

impl ModelThread {
    fn state(&self, position: u32) -> State {
        self.history.get(&position).map(|(state, _)| state.clone()).unwrap_or_default()
    }

    fn add(&mut self, mut state: State, version: Option<u32>) -> u32 {
        state.retain(|_, items| !items.is_empty());
        self.last_position += 1;
        self.history.insert(self.last_position, (state, version));
        self.last_position
    }

    fn go_back(&mut self, state: State, version: Option<u32>) {
        let restore = self.add(state, None);
        self.undo = Some((restore, self.head, self.active));
        self.head = restore;
        self.active = version.filter(|_| self.history.values().any(|(_, v)| *v == version));
    }

    fn pick(&self, index: Index) -> u32 {
        *self.history.keys().nth(index.index(self.history.len())).unwrap()
    }
}

struct Run {
    folder: tempfile::TempDir,
    options: Options,
    store: Store,
    model: BTreeMap<String, ModelThread>,
    forks: usize,
}

impl Run {
    fn at(&self, thread: &str, position: u32) -> Checkpoint {
        let thread = self.store.thread(thread).unwrap();
        thread.checkpoints_after(position - 1).next().unwrap().unwrap()
    }

    fn edit(&mut self, name: &str, slot: usize, op: &Op) {
        let model = self.model.entry(name.to_owned()).or_default();
        let (mut state, slot) = (model.state(model.head), SLOTS[slot]);
        let items = state.entry(slot.to_owned()).or_default();
        let bytes = |contents: &[Content]| contents.iter().map(|c| c.bytes()).collect::<Vec<_>>();
        let len = items.len();
        let splices = match op {
            Op::Append(_, added) => vec![(len..len, bytes(added))],
            Op::Splice(_, at, removed, added) => {
                let at = at.index(len + 1);
                vec![(at..len.min(at + removed), bytes(added))]
            }
            Op::Scatter(_, places, content) if len > 0 => {
                let one = |at: usize| (at..at + 1, vec![content.bytes()]);
                places.iter().map(|place| one(place.index(len))).collect()
            }
            Op::Set { dropped, added, .. } => {
                dropped.iter().take(len).for_each(|at| drop(items.remove(at.index(items.len()))));
                added.iter().for_each(|(at, c)| items.insert(at.index(items.len() + 1), c.bytes()));
                Vec::new()
            }
            _ => Vec::new(),
        };
        splices.iter().cloned().for_each(|(range, added)| drop(items.splice(range, added)));
        let thread = self.store.thread(name).unwrap();
        let commit = thread.commit(|draft| match op {
            Op::Set { tree: true, .. } => draft.set_tree(slot, items.clone()),
            Op::Set { tree: false, .. } => draft.set(slot, items.clone()),
            _ => splices
                .iter()
                .cloned()
                .try_for_each(|(range, added)| draft.splice(slot, range, added)),
        });
        model.head = model.add(state, None);
        assert_eq!(commit.unwrap().id().position(), model.head);
    }

    fn apply(&mut self, target: Index, op: &Op) {
        let names: Vec<String> = self.model.keys().cloned().collect();
        let name = if names.is_empty() { "first" } else { target.get(&names) };
        if let Op::Append(slot, _)
        | Op::Splice(slot, ..)
        | Op::Scatter(slot, ..)
        | Op::Set { slot, .. } = op
        {
            return self.edit(name, *slot, op);
        }
        let Some(mut model) = self.model.get(name).cloned() else { return };
        let thread = self.store.thread(name).unwrap();
        match *op {
            Op::Version => {
                thread.save_version("title", "").unwrap();
                model.last_version += 1;
                model.active = Some(model.last_version);
                model.add(model.state(model.head), model.active);
            }
            Op::DeleteVersion(index) => {
                let position = model.pick(index);
                let deleted = thread.delete_version(&self.at(name, position));
                assert_eq!(deleted.is_ok(), model.history[&position].1.is_some());
                if deleted.is_ok() {
                    let (_, number) = model.history.remove(&position).unwrap();
                    model.active = model.active.filter(|_| model.active != number);
                }
            }
            Op::Restore(from, index) => {
                let from = from.get(&names);
                let position = self.model[from].pick(index);
                let (state, version) = self.model[from].history[&position].clone();
                let version = version.filter(|_| from == name);
                if thread.restore(&self.at(from, position)).unwrap().id().position() == model.head {
                    assert_eq!((&state, version), (&model.state(model.head), model.active));
                } else {
                    model.go_back(state, version);
                }
            }
            Op::Undo => match model.undo {
                None => assert_eq!(thread.undo().unwrap_err().kind(), ErrorKind::Conflict),
                Some((restore, replaced, active)) => {
                    // A slot counts as changed if it is stored differently, even with equal items.
                    let (a, b) = (self.at(name, restore), self.at(name, replaced));
                    let (mut state, old) = (model.state(model.head), model.state(replaced));
                    for slot in SLOTS {
                        if model.state(restore).get(slot) != old.get(slot)
                            || a.slots_changed_from(Some(&b)).contains(slot)
                        {
                            state.insert(slot.into(), old.get(slot).cloned().unwrap_or_default());
                        }
                    }
                    thread.undo().unwrap();
                    model.go_back(state, active);
                }
            },
            Op::Fork(index) => {
                self.forks += 1;
                let (position, mut fork) = (model.pick(index), ModelThread::default());
                thread.fork(&self.at(name, position), &format!("fork {}", self.forks)).unwrap();
                fork.head = fork.add(model.state(position), None);
                self.model.insert(format!("fork {}", self.forks), fork);
            }
            Op::Drop if names.len() > 1 => {
                thread.delete().unwrap();
                return drop(self.model.remove(name));
            }
            Op::Prune(last) => {
                let mut kept: Vec<u32> =
                    model.history.keys().rev().take(last as usize).copied().collect();
                kept.extend(
                    model.undo.iter().flat_map(|undo| [undo.0, undo.1]).chain([model.head]),
                );
                let before = model.history.len();
                model
                    .history
                    .retain(|position, (_, version)| version.is_some() || kept.contains(position));
                assert_eq!(keep_last(&thread, last).unwrap(), before - model.history.len());
            }
            Op::Collect => drop(self.store.collect().unwrap()),
            Op::Reopen => self.store = crate::support::open_with(self.folder.path(), &self.options),
            _ => {}
        }
        assert_eq!(state(&thread.get("latest").unwrap()), model.state(model.head));
        self.model.insert(name.to_owned(), model);
    }

    fn check(&self) {
        assert_sound(&self.store);
        assert_eq!(self.store.threads().count(), self.model.len());
        for (name, model) in &self.model {
            let thread = self.store.thread(name).unwrap();
            let info = thread.info().unwrap();
            assert_eq!(
                (info.head.unwrap().position(), info.active_version),
                (model.head, model.active)
            );
            let history: Vec<Checkpoint> =
                thread.checkpoints_after(0).map(Result::unwrap).collect();
            let found = history
                .iter()
                .map(|c| (c.id().position(), (state(c), c.version().map(|v| v.number))));
            assert!(found.collect::<BTreeMap<_, _>>() == model.history, "the history of {name}");
            for (old, new) in history.iter().zip(history.iter().cycle().skip(3)) {
                check_diff_and_slices(old, new);
            }
        }
    }
}

fn check_diff_and_slices(old: &Checkpoint, new: &Checkpoint) {
    for (old, new) in SLOTS.map(|slot| (old.slot(slot), new.slot(slot))) {
        let mut items = old.read(..).unwrap();
        let middle = items.len() / 3..items.len() / 2;
        assert!(old.read(middle.clone()).unwrap() == items[middle]);
        for change in old.diff(&new).unwrap() {
            let range = change.new_start..change.new_start + change.removed.len();
            assert!(old.read(change.old_start..).unwrap().starts_with(&change.removed));
            assert!(items.splice(range, change.added).eq(change.removed));
        }
        assert!(items == new.read(..).unwrap(), "a diff turns the old sequence into the new");
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    })]

    #[test]
    fn any_sequence_of_operations_matches_the_model(
        network_file_system in prop::bool::weighted(0.25),
        ops in prop::collection::vec((any::<Index>(), op()), 1..70),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let options = Options { network_file_system, ..Options::default() };
        let store = crate::support::open_with(folder.path(), &options);
        let mut run = Run { folder, options, store, model: BTreeMap::new(), forks: 0 };
        ops.iter().for_each(|(target, op)| run.apply(*target, op));
        run.store.collect().unwrap();
        run.check();
    }
}
