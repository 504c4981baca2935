//! The engine, tested through its public interface on real files, and again on PostgreSQL.

mod catalog;
mod collection;
mod copy;
mod costs;
mod damage;
mod faults;
mod history;
mod model;
mod opening;
mod processes;
mod seams;
mod support;
