//! The library, tested through its public interface on real files.

mod evolution;
mod folder_rules;
mod folder_travel;
mod support;
