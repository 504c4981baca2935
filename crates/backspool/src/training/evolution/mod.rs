//! Checkpoints of a genetic algorithm: a population, its best genome and its history.
//!
//! They are stored as a [`Run`](super::Run), and can also be the MessagePack files that a .NET
//! trainer reads and writes.
//!
//! ```
//! # fn main() -> backspool::Result<()> {
//! # let folder = tempfile::tempdir()?;
//! use backspool::training::evolution::{Checkpoint, CheckpointManager};
//!
//! let mut manager = CheckpointManager::new(folder.path())?;
//! let mut state = manager.load_latest()?.unwrap_or_default();
//! state.generation += 1;
//! state.population_data = vec![b"one genome".to_vec(), b"another".to_vec()];
//! manager.save(&state)?;
//! manager.cleanup_old_checkpoints(10)?;
//! # Ok(()) }
//! ```

mod auto;
mod checkpoint;
mod file;
mod manager;
mod stored;

pub use self::auto::AutoCheckpointer;
pub use self::checkpoint::{Checkpoint, GenerationStats, Packed};
pub use self::manager::{BEST_GENOME, CheckpointInfo, CheckpointManager};
pub(super) use self::stored::import;
