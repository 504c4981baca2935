//! Tells whether a folder is on a network file system, and whether its locks span hosts.

use std::path::Path;

use crate::{Error, ErrorKind, Result};

/// The types that several hosts can mount at once. FUSE may be anything, so it counts.
const SHARED: &[&str] = &[
    "9p", "afpfs", "afs", "beegfs", "ceph", "cifs", "fuse", "gfs2", "gpfs", "lustre", "macfuse",
    "nfs", "nfs4", "ocfs2", "panfs", "smb3", "smbfs", "vboxsf", "virtiofs", "webdav", "wekafs",
];

/// Mount options under which a lock binds only the host that takes it.
const LOCAL_LOCKS: &[&str] =
    &["local_lock=all", "local_lock=posix", "localflock", "nobrl", "noflock", "nolock"];

/// Mounts that never pass locks on.
const LOCKLESS: &[&str] = &["fuse.gcsfuse", "fuse.rclone", "fuse.s3fs", "fuse.sshfs"];

struct Mount {
    kind: String,
    options: String,
}

/// Fails where sharing the folder between hosts would corrupt the catalog.
pub fn is_networked(folder: &Path) -> Result<bool> {
    let mount = mount_of(folder).map_err(|error| Error::io("inspect", folder, error))?;
    mount.map_or(Ok(false), |mount| judge(&mount).map_err(|e| e.context(folder.display())))
}

fn judge(Mount { kind, options }: &Mount) -> Result<bool> {
    if !kind.split('.').next().is_some_and(|family| SHARED.contains(&family)) {
        return Ok(false);
    }
    let local_locks = options.split(',').find(|option| LOCAL_LOCKS.contains(option));
    match local_locks.or(LOCKLESS.iter().copied().find(|lockless| lockless == kind)) {
        None => Ok(true),
        Some(cause) => Err(Error::new(
            ErrorKind::Unsupported,
            format!(
                "locks on this mount ({cause}) do not reach other hosts, so two of them could \
                 corrupt a store; mount it with locking, or keep the store on a local disk"
            ),
        )),
    }
}

#[cfg(target_os = "linux")]
fn mount_of(folder: &Path) -> std::io::Result<Option<Mount>> {
    use rustix::fs::{major, minor, stat, statfs};
    // ext4, XFS, Btrfs, tmpfs and overlayfs: the usual cases skip reading the mount table.
    const LOCAL: [u32; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630];
    if LOCAL.contains(&(statfs(folder)?.f_type as u32)) {
        return Ok(None);
    }
    let device = stat(folder)?.st_dev;
    let table = std::fs::read("/proc/self/mountinfo")?;
    let device = format!("{}:{}", major(device), minor(device));
    Ok(find_mount(&String::from_utf8_lossy(&table), &device))
}

#[cfg(target_os = "linux")]
fn find_mount(mountinfo: &str, device: &str) -> Option<Mount> {
    let line = mountinfo.lines().find(|line| line.split(' ').nth(2) == Some(device))?;
    let mut fields = line.split_once(" - ")?.1.split(' ');
    Some(Mount { kind: fields.next()?.to_owned(), options: fields.nth(1)?.to_owned() })
}

#[cfg(not(target_os = "linux"))]
fn mount_of(folder: &Path) -> std::io::Result<Option<Mount>> {
    let name = rustix::fs::statfs(folder)?.f_fstypename;
    let kind = name.iter().take_while(|&&byte| byte != 0).map(|&byte| byte as u8 as char).collect();
    Ok(Some(Mount { kind, options: String::new() }))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    const MOUNTS: &str = "\
25 1 0:22 / /tank rw shared:1 - zfs tank rw,xattr
31 25 0:40 / /home rw,relatime shared:9 - nfs4 files:/home rw,vers=4.2,local_lock=none
32 25 0:41 / /old\\040data rw - nfs files:/old rw,vers=3,nolock,local_lock=all
33 25 0:42 / /scratch rw - lustre mds@tcp:/scratch rw,localflock
34 25 0:43 / /remote rw - fuse.sshfs me@host: rw,user_id=0";

    fn verdict(device: &str) -> Result<bool> {
        judge(&find_mount(MOUNTS, device).unwrap())
    }

    #[test]
    fn a_shared_mount_is_told_from_a_local_one() {
        assert!(!verdict("0:22").unwrap());
        assert!(verdict("0:40").unwrap());
    }

    #[test]
    fn a_mount_whose_locks_stay_on_one_host_is_refused_by_name() {
        for (device, cause) in [("0:41", "nolock"), ("0:42", "localflock"), ("0:43", "sshfs")] {
            assert!(verdict(device).unwrap_err().to_string().contains(cause));
        }
    }
}
