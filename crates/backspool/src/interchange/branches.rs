//! Stores a tree of messages as a tree of checkpoints: one at each fork, and a version at each tip.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::conversation::Conversation;
use crate::conversation::slot::MESSAGES;
use crate::{Checkpoint, Error, JsonObject, Owner, Result};

/// The characters of a title that go into a thread's name.
const TITLE_IN_NAME: usize = 60;

pub struct Tree {
    /// Where it is from, such as `chatgpt`.
    pub source: &'static str,
    /// What the source calls it, if anything.
    pub id: Option<String>,
    pub title: String,
    /// In the order in which they were written.
    pub nodes: Vec<Node>,
    /// The id of the last node of the visible chat.
    pub current: Option<String>,
    /// Whether, having no id, it may be an earlier import with more messages at its end.
    pub may_grow: bool,
}

/// What storing a tree did.
pub struct Stored {
    pub thread: String,
    pub is_changed: bool,
    /// The version that the visible chat became, if it is new and is not the head.
    pub set_aside: Option<u32>,
}

pub struct Node {
    pub id: String,
    /// One that names no node is none.
    pub parent: Option<String>,
    /// `None` for one that only holds the tree together.
    pub message: Option<JsonObject>,
}

/// The metadata by which a second import knows a checkpoint of the first.
#[derive(Serialize, Deserialize)]
struct Imported {
    imported: String,
}

/// A tree with only its messages. Index 0 is a root above them all.
struct Shape<'a> {
    messages: Vec<Option<&'a JsonObject>>,
    children: Vec<Vec<usize>>,
    current: usize,
}

impl Imported {
    fn name(digest: &blake3::Hasher) -> String {
        digest.finalize().to_hex()[..24].to_owned()
    }

    fn of(checkpoint: &Checkpoint) -> Option<String> {
        checkpoint.metadata().ok().flatten().map(|Self { imported }| imported)
    }
}

impl Tree {
    pub fn linear(title: &str, messages: Vec<JsonObject>, may_grow: bool) -> Self {
        let node = |(place, message): (usize, _)| Node {
            id: place.to_string(),
            parent: place.checked_sub(1).map(|before| before.to_string()),
            message: Some(message),
        };
        let nodes = messages.into_iter().enumerate().map(node).collect();
        Self { source: "chat", id: None, title: title.to_owned(), nodes, current: None, may_grow }
    }

    pub fn store(&self, owner: &Owner, name: Option<&str>) -> Result<Stored> {
        let shape = self.shape()?;
        let name = name.map_or_else(|| self.thread_name(owner), |name| Ok(name.to_owned()))?;
        let conversation = Conversation::new(owner.thread(&name)?);
        let mut known: HashMap<String, Checkpoint> = HashMap::new();
        for checkpoint in conversation.thread().checkpoints() {
            let checkpoint = checkpoint?;
            known.extend(Imported::of(&checkpoint).map(|imported| (imported, checkpoint)));
        }
        let (mut path, mut is_changed, mut branches) = (Vec::new(), false, 0);
        let imported_head = conversation.thread().head()?.as_ref().and_then(Imported::of);
        let (mut visible, mut has_head) = (None, false);
        let mut pending = vec![(0, 0, blake3::Hasher::new(), None::<Checkpoint>)];
        while let Some((mut node, depth, mut digest, parent)) = pending.pop() {
            path.truncate(depth);
            loop {
                path.extend(
                    shape.messages[node]
                        .inspect(|message| _ = digest.update(message.as_str().as_bytes())),
                );
                has_head |=
                    imported_head.as_ref().is_some_and(|head| *head == Imported::name(&digest));
                match shape.children[node][..] {
                    [only] if node != shape.current => node = only,
                    _ => break,
                }
            }
            let is_current = node == shape.current;
            let title = match (is_current, shape.children[node].is_empty()) {
                (true, _) => Some(self.title.clone()),
                (false, true) => Some(format!("{} (branch {})", self.title, {
                    branches += 1;
                    branches
                })),
                (false, false) => None,
            };
            let imported = Imported::name(&digest);
            let is_new = !known.contains_key(&imported);
            let checkpoint = match known.get(&imported) {
                _ if path.is_empty() => None,
                Some(there) => Some(there.clone()),
                None => {
                    is_changed = true;
                    Some(commit(
                        &conversation,
                        parent.as_ref(),
                        &path,
                        &Imported { imported },
                        title.as_deref(),
                        is_current,
                    )?)
                }
            };
            if is_current {
                visible = checkpoint.clone().map(|checkpoint| (checkpoint, is_new));
            }
            // The visible chat's branch is last among its siblings, so it is stored last and is active.
            pending.extend(
                shape.children[node]
                    .iter()
                    .rev()
                    .map(|&child| (child, path.len(), digest.clone(), checkpoint.clone())),
            );
        }
        let mut set_aside = None;
        match visible {
            // An export that lacks the head is an older one, and says nothing of what is visible now.
            Some((there, _)) if has_head && Imported::of(&there) != imported_head => {
                is_changed |= follow(&conversation, &there)?
            }
            Some((new, true)) if conversation.thread().info()?.head != Some(new.id()) => {
                set_aside = new.version().map(|version| version.number)
            }
            _ => {}
        }
        Ok(Stored { thread: name, is_changed, set_aside })
    }

    fn shape(&self) -> Result<Shape<'_>> {
        let places: HashMap<&str, usize> =
            self.nodes.iter().zip(1..).map(|(node, place)| (node.id.as_str(), place)).collect();
        let place_of = |id: &Option<String>| places.get(id.as_deref()?).copied();
        let messages: Vec<_> =
            [None].into_iter().chain(self.nodes.iter().map(|node| node.message.as_ref())).collect();
        let mut below = vec![Vec::new(); messages.len()];
        self.nodes
            .iter()
            .zip(1..)
            .for_each(|(node, place)| below[place_of(&node.parent).unwrap_or(0)].push(place));

        // Each node's nearest ancestor that has a message, found from the top so that a loop is not followed.
        let (mut holder, mut pending) = (vec![None; messages.len()], vec![(0, 0)]);
        while let Some((node, above)) = pending.pop() {
            holder[node] = Some(above);
            pending.extend(
                below[node]
                    .iter()
                    .map(|&child| (child, if messages[node].is_some() { node } else { above })),
            );
        }
        let holder: Vec<usize> = holder
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| Error::invalid("its messages form a loop"))?;
        let with_messages = || (1..messages.len()).filter(|&node| messages[node].is_some());
        let newest =
            with_messages().next_back().ok_or_else(|| Error::invalid("it has no messages"))?;
        let named = place_of(&self.current)
            .map(|node| if messages[node].is_some() { node } else { holder[node] });
        let current = named.filter(|&node| node != 0).unwrap_or(newest);

        let mut children = vec![Vec::new(); messages.len()];
        with_messages().for_each(|node| children[holder[node]].push(node));
        for node in std::iter::successors(Some(current), |&node| {
            Some(holder[node]).filter(|&above| above != 0)
        }) {
            children[holder[node]].sort_by_key(|&sibling| sibling == node);
        }
        Ok(Shape { messages, children, current })
    }

    /// The name begins with a hash of its id, so it is found again after its title has changed. With
    /// no id, the hash is of the messages that it had when it was first imported.
    fn thread_name(&self, owner: &Owner) -> Result<String> {
        let (mut identity, mut earlier) = (blake3::Hasher::new(), Vec::new());
        let prefix_of =
            |hash: &blake3::Hasher| format!("{}-{}", self.source, &hash.finalize().to_hex()[..10]);
        match &self.id {
            Some(id) => _ = identity.update(id.as_bytes()),
            None => {
                for message in self.nodes.iter().flat_map(|node| &node.message) {
                    earlier.extend(self.may_grow.then(|| prefix_of(&identity)));
                    identity.update(message.as_str().as_bytes());
                }
            }
        }
        let (prefix, title) = (prefix_of(&identity), self.title_in_name());
        let existing = owner.threads_after(&prefix).next().transpose()?;
        if let Some(info) = existing.filter(|info| info.name.starts_with(&prefix)) {
            return Ok(info.name);
        }
        for name in earlier.iter().rev().map(|prefix| format!("{prefix}-{title}")) {
            if owner.thread(&name)?.exists()? {
                return Ok(name);
            }
        }
        Ok(format!("{prefix}-{title}"))
    }

    fn title_in_name(&self) -> String {
        let words = self
            .title
            .to_lowercase()
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("-");
        if words.is_empty() {
            "untitled".to_owned()
        } else {
            words.chars().take(TITLE_IN_NAME).collect()
        }
    }
}

/// Makes `visible` the head, unless it is, or someone has carried the conversation on here.
fn follow(conversation: &Conversation, visible: &Checkpoint) -> Result<bool> {
    let (Some(imported), mut has_moved) = (Imported::of(visible), false) else { return Ok(false) };
    conversation.thread().commit(|draft| {
        has_moved = draft.head().and_then(Imported::of).is_some_and(|head| head != imported);
        if !has_moved {
            draft.skip_if_unchanged();
            return Ok(());
        }
        draft.set_metadata(&Imported { imported: imported.clone() })?;
        draft.restore(visible)
    })?;
    Ok(has_moved)
}

fn commit(
    conversation: &Conversation,
    parent: Option<&Checkpoint>,
    path: &[&JsonObject],
    imported: &Imported,
    title: Option<&str>,
    is_current: bool,
) -> Result<Checkpoint> {
    conversation.thread().commit(|draft| {
        // If someone has carried the conversation on here, their head stays the head.
        let is_untouched = draft.head().is_none_or(|head| Imported::of(head).is_some());
        let is_older = match (draft.head().map(|head| head.slot(MESSAGES)), path.last()) {
            (Some(there), Some(&last)) if there.len() > path.len() => {
                there.get(path.len() - 1)? == Some(last.into())
            }
            _ => false,
        };
        if !is_current || !is_untouched || is_older {
            draft.leave_head();
        }
        draft.branch_from(parent)?;
        draft.set_label("import");
        draft.set_metadata(imported)?;
        draft.set(MESSAGES, path.iter().copied())?;
        title.map_or(Ok(()), |title| {
            draft.make_version(&title[..title.floor_char_boundary(1000)], "")
        })
    })
}
