//! Bringing conversations in from other tools, and writing them out.

mod branches;
mod chatgpt;
mod claude;
mod import;
mod layout;
mod markdown;
mod messages;
mod native;
mod values;

pub use self::import::{ImportReport, Importer, SetAside, Unreadable};
pub use self::markdown::write_markdown;
pub use self::native::write_json_line;
pub use self::values::MAX_CONVERSATION;
