//! The engine, tested through its public interface on real files.

mod collection;
mod damage;
mod faults;
mod history;
mod model;
mod opening;
mod processes;
mod seams;
mod support;
