//! A store in PostgreSQL. Every call is one statement that needs nothing of its session, so it can
//! go through a pooler, and one that can be sent again, so a lost connection is only a delay.

mod catalog;
mod hold;
mod packs;
mod pool;
mod settings;
mod tls;

pub use self::catalog::PostgresCatalog;
pub(crate) use self::hold::Hold;
pub(crate) use self::packs::PostgresPacks;
pub(crate) use self::pool::Pool;
