//! Tells whether a file is open for writing.
//!
//! A write through a memory map changes a file's times only if it is the first to its page since
//! that was last flushed. So `stat` says nothing sure of a fresh file that someone may have mapped.

use std::fs::File;

/// The kernel refuses a read lease on a file that anyone has open for writing, or mapped so.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "no safe wrapper has leases")]
pub fn has_writer(file: &File) -> bool {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: the descriptor is open, and each of these commands takes one integer.
    let control = |command, value: libc::c_int| unsafe {
        libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(file), command, value) == 0
    };
    // A writer that opens the file during the lease sends a signal, and the usual one would kill.
    if control(F_SETSIG, libc::SIGURG) && control(libc::F_SETLEASE, libc::F_RDLCK) {
        control(libc::F_SETLEASE, libc::F_UNLCK);
        return false;
    }
    std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock
}

#[cfg(not(target_os = "linux"))]
pub fn has_writer(_: &File) -> bool {
    false
}
