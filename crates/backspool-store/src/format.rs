//! The store's format version, and the steps from each old one to the next.

use crate::catalog::{Batch, Catalog, Write};
use crate::{Error, ErrorKind, Result};

/// Rewrites a store of one format as the next, by adding its writes to the batch. That batch also
/// records the new number, so a crash leaves one format or the other.
type Migration = fn(&dyn Catalog, &mut Batch) -> Result<()>;

/// The first entry upgrades format 1, the second format 2, and so on.
const MIGRATIONS: &[Migration] = &[];

/// The format that this program writes.
pub const CURRENT: u32 = 1 + MIGRATIONS.len() as u32;

pub(crate) fn check_readable(found: u32) -> Result<()> {
    match found {
        0 => Err(Error::damaged("the catalog is empty, or is not Backspool's")),
        1..=CURRENT => Ok(()),
        _ => Err(changed_under_us(found)),
    }
}

pub(crate) fn changed_under_us(found: u32) -> Error {
    Error::new(
        ErrorKind::Unsupported,
        format!("the store has format {found} and this Backspool writes {CURRENT}: upgrade it"),
    )
}

/// Makes sure that the catalog has this program's format.
pub(crate) fn prepare(catalog: &(dyn Catalog + 'static), may_migrate: bool) -> Result<()> {
    let found = catalog.format()?;
    check_readable(found)?;
    bring_up(catalog, found, MIGRATIONS, may_migrate)
}

fn bring_up(
    catalog: &(dyn Catalog + 'static),
    found: u32,
    migrations: &[Migration],
    may_migrate: bool,
) -> Result<()> {
    match found as usize > migrations.len() {
        true => Ok(()),
        false if may_migrate => migrate(catalog, migrations),
        false => Err(Error::new(
            ErrorKind::Unsupported,
            format!(
                "the store has the older format {found}: stop the older workers, and run `backspool migrate`"
            ),
        )),
    }
}

fn migrate(catalog: &(dyn Catalog + 'static), migrations: &[Migration]) -> Result<()> {
    loop {
        let format = catalog.format()?;
        let Some(migration) = migrations.get(format as usize - 1) else { return Ok(()) };
        let mut batch = Batch { format, ..Batch::new() };
        migration(catalog, &mut batch)?;
        batch.writes.push(Write::SetFormat(format + 1));
        match catalog.try_apply(batch) {
            // Another process got there first, or wrote a row that the migration had read.
            Err(error) if error.kind() != ErrorKind::Unsupported => return Err(error),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Store, keys};

    fn shout(catalog: &dyn Catalog, batch: &mut Batch) -> Result<()> {
        let rows = catalog.read(&[keys::setting("word").alone().first(1)])?;
        let word: Vec<u8> = rows[0][0].decode()?;
        batch.put(keys::setting("word"), &[&word[..], b"!"].concat());
        Ok(())
    }

    fn fail(catalog: &dyn Catalog, batch: &mut Batch) -> Result<()> {
        shout(catalog, batch)?;
        Err(Error::invalid("interrupted"))
    }

    #[test]
    fn migrations_run_once_each_and_a_failed_one_leaves_the_format_before_it() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        store.settings().set("word", b"hi").unwrap();
        let state = || (store.catalog().format().unwrap(), store.settings().get("word").unwrap());

        let refusal = bring_up(store.catalog(), 1, &[shout], false).unwrap_err();
        assert!(refusal.to_string().contains("backspool migrate"));
        assert_eq!(state(), (1, Some(b"hi".to_vec())));
        assert!(migrate(store.catalog(), &[shout, fail]).is_err());
        assert_eq!(state(), (2, Some(b"hi!".to_vec())));
        for _ in 0..2 {
            migrate(store.catalog(), &[shout, shout]).unwrap();
            assert_eq!(state(), (3, Some(b"hi!!".to_vec())));
        }
    }

    #[test]
    fn a_program_that_is_already_running_stops_writing_once_the_store_is_upgraded() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        migrate(store.catalog(), &[|_, _| Ok(())]).unwrap();
        let refusal = store.settings().set("word", b"late").unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Unsupported);
    }
}
