//! Training runs: tensors, populations and the state around them, saved while training goes on.
//!
//! ```
//! # fn main() -> backspool::Result<()> {
//! # let folder = tempfile::tempdir()?;
//! # let store = backspool::Store::open(folder.path())?;
//! use backspool::training::{Run, State, Tensor};
//!
//! let weights: Vec<u8> = [0.5_f32; 6].into_iter().flat_map(f32::to_le_bytes).collect();
//! let mut run = Run::new(store.thread("tiny")?);
//! run.save_in_background(100, &State::of_tensors(vec![Tensor::new("weights", "float32", &[2, 3], &weights)]))?;
//! run.wait()?;
//!
//! let latest = run.find(None)?.unwrap();
//! assert_eq!(latest.read("weights")?, [weights]);
//! # Ok(()) }
//! ```
//!
//! [`evolution`] has a manager for genetic algorithms, built on this.

mod difference;
pub mod evolution;
mod files;
mod layout;
mod run;
mod safetensors;
mod saved;
mod shard;
mod staging;
mod state;

pub use self::difference::TensorChange;
pub(crate) use self::difference::compare_tensors;
pub use self::files::FileFormat;
pub use self::run::Run;
pub use self::saved::SavedState;
pub use self::shard::Shard;
pub use self::state::{State, Tensor, TensorInfo};

/// The names of a run's slots.
pub mod slot {
    /// The JSON around the tensors.
    pub const STATE: &str = "state";
    /// An item for each tensor, keyed by its name.
    pub const TENSORS: &str = "tensors";
    /// A genetic algorithm's statistics, a row a generation.
    pub const HISTORY: &str = "history";
}
