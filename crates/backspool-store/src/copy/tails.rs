//! Keeping a thread of the target from appending where a copy has put items. That can happen only in a
//! store that was restored from its files, whose threads still believe that they extend their segments.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::catalog::Table;
use crate::id::{Scope, SegmentId};
use crate::sequence::segment::SegmentRange;
use crate::thread::ThreadRecord;
use crate::{ErrorKind, Owner, Result, keys};

/// Each owner's open segments, with their threads' names. Those opened later are new, and in no source.
#[derive(Default)]
pub struct Tails(Mutex<HashMap<Scope, HashMap<SegmentId, String>>>);

impl Tails {
    /// Closes each of the target's segments that `items` are in. Its thread then opens another.
    pub fn close_for(&self, target: &Owner, items: &[SegmentRange]) -> Result<()> {
        let (mut all, scope) = (self.0.lock(), target.partition.scope);
        if !items.is_empty() && !all.contains_key(&scope) {
            let mut open = HashMap::new();
            for row in target.partition.catalog().walk(keys::scoped(Table::Threads, scope)) {
                let thread = ThreadRecord::decode(&row?)?;
                open.extend(thread.tails.values().map(|tail| (tail.segment, thread.name.clone())));
            }
            all.insert(scope, open);
        }
        for range in items {
            let Some(name) = all.get_mut(&scope).and_then(|open| open.remove(&range.segment))
            else {
                continue;
            };
            let closed = target.thread(&name)?.update(|record, _| {
                record.tails.retain(|_, tail| tail.segment != range.segment);
                Ok(())
            });
            closed.or_else(|error| {
                if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) }
            })?;
        }
        Ok(())
    }
}
