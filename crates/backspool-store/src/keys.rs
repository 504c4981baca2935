//! The key of every kind of row. Numbers are big-endian, so that keys sort as they do.

use crate::catalog::{Key, KeyRange, Table};
use crate::id::{CheckpointId, ChunkId, Scope, SegmentId, ThreadId};
use crate::packs::UploadId;

const SETTING: &[u8] = b"s";

/// No version's number is this high, so none starts with either of the next two bytes.
const PAST_VERSIONS: u32 = 1 << 31;
const CALLER_KEY: u8 = 0xf0;
const ATTACHMENT: u8 = 0xf1;

pub fn setting(name: &str) -> Key {
    Key::new(Table::Meta, &[SETTING, name.as_bytes()])
}

pub fn setting_name(key: &Key) -> String {
    String::from_utf8_lossy(&key.bytes[SETTING.len()..]).into_owned()
}

/// Stamped whenever one of the owner's checkpoints is removed.
pub fn removal_signal(scope: Scope) -> Key {
    Key::new(Table::Meta, &[b"r", &scope.0])
}

/// Stamped whenever damage is found in the owner's data.
pub fn damage_signal(scope: Scope) -> Key {
    Key::new(Table::Meta, &[b"d", &scope.0])
}

/// Stamped by each copy into the owner's data, so that no two add to a segment at once.
pub fn copy_signal(scope: Scope) -> Key {
    Key::new(Table::Meta, &[b"c", &scope.0])
}

pub fn upload(id: UploadId) -> Key {
    Key::new(Table::Meta, &[b"u", &id.0])
}

pub fn uploads() -> KeyRange {
    Key::new(Table::Meta, &[b"u"]).and_below()
}

pub fn thread(scope: Scope, name: &str) -> Key {
    Key::new(Table::Threads, &[&scope.0, name.as_bytes()])
}

pub fn name_in_thread(key: &Key) -> String {
    String::from_utf8_lossy(key.bytes.get(size_of::<Scope>()..).unwrap_or_default()).into_owned()
}

pub fn thread_name(id: ThreadId) -> Key {
    Key::new(Table::Names, &[&id.0])
}

pub fn version(thread: ThreadId, number: u32) -> Key {
    Key::new(Table::Names, &[&thread.0, &number.to_be_bytes()])
}

/// The versions numbered below `before`.
pub fn versions(thread: ThreadId, before: u32) -> KeyRange {
    between(version(thread, 0), version(thread, before.min(PAST_VERSIONS)))
}

/// A caller's own key for a checkpoint.
pub fn caller_key(thread: ThreadId, key: &[u8]) -> Key {
    Key::new(Table::Names, &[&thread.0, &[CALLER_KEY], key])
}

pub fn attachment(thread: ThreadId, name: &[u8]) -> Key {
    Key::new(Table::Names, &[&thread.0, &[ATTACHMENT], name])
}

/// What a caller's key or an attachment was filed under.
pub fn filed_name(key: &Key) -> &[u8] {
    key.bytes.get(size_of::<ThreadId>() + 1..).unwrap_or_default()
}

pub fn checkpoint(id: CheckpointId) -> Key {
    Key::new(Table::Checkpoints, &[&id.thread.0, &id.position.to_be_bytes()])
}

pub fn checkpoints(thread: ThreadId, positions: std::ops::Range<u32>) -> KeyRange {
    let at = |position| checkpoint(CheckpointId { thread, position });
    between(at(positions.start), at(positions.end))
}

pub fn checkpoint_id(key: &Key) -> CheckpointId {
    CheckpointId { thread: ThreadId(field(key, 0)), position: u32::from_be_bytes(field(key, 8)) }
}

/// A block is filed under the last position that it may hold, so that the first block at or after
/// a position is the one to look in.
pub fn block(scope: Scope, segment: SegmentId, last: u64) -> Key {
    Key::new(Table::Blocks, &[&scope.0, &segment.0, &last.to_be_bytes()])
}

pub fn blocks(scope: Scope, segment: SegmentId, lasts: std::ops::Range<u64>) -> KeyRange {
    between(block(scope, segment, lasts.start), block(scope, segment, lasts.end))
}

pub fn block_last(key: &Key) -> u64 {
    u64::from_be_bytes(field(key, 16))
}

pub fn block_segment(key: &Key) -> SegmentId {
    SegmentId(field(key, 8))
}

pub fn chunk(scope: Scope, id: ChunkId) -> Key {
    Key::new(Table::Chunks, &[&scope.0, &id.0])
}

pub fn chunk_id(key: &Key) -> ChunkId {
    ChunkId(field(key, 8))
}

/// One owner's part of the threads, blocks or chunks.
pub fn scoped(table: Table, scope: Scope) -> KeyRange {
    Key::new(table, &[&scope.0]).and_below()
}

pub fn scope_of(key: &Key) -> Scope {
    Scope(field(key, 0))
}

pub fn whole(table: Table) -> KeyRange {
    Key::new(table, &[]).and_below()
}

fn between(start: Key, end: Key) -> KeyRange {
    KeyRange { table: start.table, start: start.bytes, end: end.bytes }
}

/// Zeros if the key is too short, which only a damaged one is.
fn field<const N: usize>(key: &Key, offset: usize) -> [u8; N] {
    key.bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
}
