//! Work on the whole store: freeing what nothing holds, and checking what something does.

mod collect;
mod footprint;
mod repack;
pub(crate) mod trace;
mod verify;

pub use self::collect::Collection;
pub use self::verify::{Damage, Verification};
