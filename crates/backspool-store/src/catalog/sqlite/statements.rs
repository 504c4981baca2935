//! All of the SQL.

use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, Result, ffi, params};

use crate::catalog::{Batch, Expect, Key, Outcome, Row, Scan, Stamp, Table, Write};
use crate::format;

/// Spells one statement for every table at compile time, and picks the one for `$table`.
macro_rules! sql {
    ($table:expr, $before:literal, $after:literal) => {
        match $table {
            Table::Meta => concat!($before, " meta ", $after),
            Table::Names => concat!($before, " names ", $after),
            Table::Threads => concat!($before, " threads ", $after),
            Table::Checkpoints => concat!($before, " checkpoints ", $after),
            Table::Blocks => concat!($before, " blocks ", $after),
            Table::Chunks => concat!($before, " chunks ", $after),
        }
    };
}

pub fn create_tables(connection: &Connection) -> Result<()> {
    // It lets the file shrink where there is no room to rebuild it.
    connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    connection.execute_batch("CREATE TABLE commits (count INT); INSERT INTO commits VALUES (0)")?;
    for table in Table::ALL {
        connection.execute_batch(match table {
            // Large rows need an index of their own: in a table without row ids, a search reads
            // the whole of every row that it compares with.
            Table::Blocks | Table::Chunks => {
                sql!(table, "CREATE TABLE", "(key BLOB NOT NULL UNIQUE, stamp INT, value BLOB)")
            }
            _ => sql!(
                table,
                "CREATE TABLE",
                "(key BLOB PRIMARY KEY, stamp INT, value BLOB) WITHOUT ROWID"
            ),
        })?;
    }
    connection.pragma_update(None, "user_version", format::CURRENT)
}

pub fn format(connection: &Connection) -> Result<u32> {
    connection.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))
}

pub fn commits(connection: &Connection) -> Result<i64> {
    connection.query_row("SELECT count FROM commits", [], |row| row.get(0))
}

pub fn first_problem(connection: &Connection) -> Result<Option<String>> {
    let verdict: String =
        connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    Ok(Some(verdict).filter(|verdict| verdict != "ok"))
}

pub fn size(connection: &Connection) -> Result<u64> {
    let query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    connection.query_row(query, [], |row| row.get(0).map(i64::cast_unsigned))
}

pub fn read(connection: &Connection, scans: &[Scan]) -> Result<Vec<Vec<Row>>> {
    if let [only] = scans {
        return Ok(vec![scan(connection, only)?]);
    }
    run(connection, "BEGIN")?;
    let answers = scans.iter().map(|each| scan(connection, each)).collect::<Result<_>>()?;
    run(connection, "COMMIT")?;
    Ok(answers)
}

fn scan(connection: &Connection, Scan { range, limit, descending }: &Scan) -> Result<Vec<Row>> {
    let table = range.table;
    let mut statement = connection.prepare_cached(match descending {
        false => sql!(table, "SELECT * FROM", "WHERE key >= ? AND key < ? ORDER BY key"),
        true => sql!(table, "SELECT * FROM", "WHERE key >= ? AND key < ? ORDER BY key DESC"),
    })?;
    let rows = statement.query_map([&range.start, &range.end], |row| {
        let key = Key { table, bytes: row.get(0)? };
        Ok(Row { key, stamp: Stamp(row.get(1)?), value: row.get(2)? })
    })?;
    rows.take(*limit).collect()
}

/// Applies a group of batches in one transaction. Each is accepted or refused by itself. If it
/// `is_counted` and wrote anything, the count of commits comes back too.
pub fn apply(
    connection: &Connection,
    group: &[Arc<Batch>],
    is_counted: bool,
) -> Result<(Vec<crate::Result<Outcome>>, Option<i64>)> {
    run(connection, "BEGIN IMMEDIATE")?;
    let mut outcomes = Vec::with_capacity(group.len());
    for batch in group {
        let found = format(connection)?;
        outcomes.push(match found == batch.format {
            true => Ok(apply_one(connection, batch)?),
            false => Err(format::changed_under_us(found)),
        });
    }
    let count = || {
        connection
            .prepare_cached("UPDATE commits SET count = count + 1 RETURNING count")?
            .query_row([], |row| row.get(0))
    };
    let has_written = outcomes.iter().any(|outcome| matches!(outcome, Ok(Outcome::Applied)));
    let count = (is_counted && has_written).then(count).transpose()?;
    run(connection, "COMMIT")?;
    Ok((outcomes, count))
}

fn apply_one(connection: &Connection, batch: &Batch) -> Result<Outcome> {
    for (key, expect) in &batch.preconditions {
        let holds = match (expect, stamp_of(connection, key)?) {
            (Expect::Absent, found) => found.is_none(),
            (Expect::Present, found) => found.is_some(),
            (Expect::Stamped(stamp), found) => found == Some(*stamp),
        };
        if !holds {
            let landed = has_landed(connection, batch)?;
            return Ok(if landed { Outcome::Applied } else { Outcome::Refused(key.clone()) });
        }
    }
    for each in &batch.writes {
        write(connection, each, batch.stamp)?;
    }
    Ok(Outcome::Applied)
}

fn has_landed(connection: &Connection, batch: &Batch) -> Result<bool> {
    for write in &batch.writes {
        if let Write::Put(key, _) = write
            && stamp_of(connection, key)? == Some(batch.stamp)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn stamp_of(connection: &Connection, key: &Key) -> Result<Option<Stamp>> {
    let query = sql!(key.table, "SELECT stamp FROM", "WHERE key = ?");
    connection
        .prepare_cached(query)?
        .query_row([&key.bytes], |row| row.get(0).map(Stamp))
        .optional()
}

fn write(connection: &Connection, write: &Write, Stamp(stamp): Stamp) -> Result<()> {
    let execute = |statement, values: &[&dyn rusqlite::ToSql]| {
        connection.prepare_cached(statement)?.execute(values).map(drop)
    };
    match write {
        Write::Put(Key { table, bytes }, value) => execute(
            sql!(
                table,
                "INSERT INTO",
                "VALUES (?1, ?2, ?3) ON CONFLICT (key) DO UPDATE SET stamp = ?2, value = ?3"
            ),
            params![bytes, stamp, value],
        ),
        Write::Touch(Key { table, bytes }) => {
            execute(sql!(table, "UPDATE", "SET stamp = ? WHERE key = ?"), params![stamp, bytes])
        }
        Write::Delete(Key { table, bytes }) => {
            execute(sql!(table, "DELETE FROM", "WHERE key = ?"), params![bytes])
        }
        Write::DeleteRange(range) => execute(
            sql!(range.table, "DELETE FROM", "WHERE key >= ? AND key < ?"),
            params![range.start, range.end],
        ),
        Write::SetFormat(format) => connection.pragma_update(None, "user_version", format),
    }
}

/// Rebuilds the file. `secure_delete` would not do: it leaves copies of rows that moved between
/// pages, and returns no space.
pub fn rebuild(connection: &Connection) -> Result<()> {
    connection.execute_batch("VACUUM")?;
    empty_log(connection)
}

/// Cuts the free pages off the file, a few at a time, so that the log stays short.
pub fn shrink(connection: &Connection) -> Result<()> {
    empty_log(connection)?;
    while connection.query_row("PRAGMA freelist_count", [], |row| row.get::<_, i64>(0))? > 0 {
        connection
            .prepare("PRAGMA incremental_vacuum(16)")?
            .query_map([], |_| Ok(()))?
            .collect::<Result<()>>()?;
        rewind_log(connection)?;
    }
    empty_log(connection)
}

/// Lets the next commit reuse the log's space from its start.
pub fn rewind_log(connection: &Connection) -> Result<()> {
    connection.query_row("PRAGMA wal_checkpoint(RESTART)", [], |_| Ok(()))
}

fn empty_log(connection: &Connection) -> Result<()> {
    // This reports a held lock in its result, and at once if another process is checkpointing.
    for _ in 0..20 {
        if !connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
            return Ok(());
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_BUSY), None))
}

fn run(connection: &Connection, statement: &str) -> Result<()> {
    connection.prepare_cached(statement)?.execute([]).map(drop)
}
