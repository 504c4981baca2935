//! Python's buffers as slices.

#![allow(unsafe_code, reason = "a buffer is a pointer and a length")]

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Groups of contiguous buffers, which their owners cannot free or resize while this exists.
///
/// Another Python thread could still write to one meanwhile. As with any native call on an array,
/// the caller must not let it.
pub struct Buffers(Vec<Vec<PyUntypedBuffer>>);

impl Buffers {
    pub fn of<'a, 'py: 'a>(
        groups: impl Iterator<Item = &'a Vec<Bound<'py, PyAny>>>,
    ) -> PyResult<Self> {
        let hold = |object| {
            let buffer =
                Some(PyUntypedBuffer::get(object)?).filter(PyUntypedBuffer::is_c_contiguous);
            buffer.ok_or_else(|| PyValueError::new_err("a buffer is not contiguous"))
        };
        groups.map(|group| group.iter().map(hold).collect()).collect::<PyResult<_>>().map(Self)
    }

    pub fn readable(&self) -> impl Iterator<Item = Vec<&[u8]>> {
        // SAFETY: each is contiguous, and lives as long as `self`. An empty one's pointer is not used.
        let slice = |buffer: &PyUntypedBuffer| match buffer.len_bytes() {
            0 => &[][..],
            len => unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast(), len) },
        };
        self.0.iter().map(move |group| group.iter().map(slice).collect())
    }

    pub fn writable(&mut self) -> PyResult<impl Iterator<Item = Vec<&mut [u8]>>> {
        let filled = || self.0.iter().flatten().filter(|buffer| buffer.len_bytes() > 0);
        let mut spans: Vec<(usize, usize)> =
            filled().map(|buffer| (buffer.buf_ptr() as usize, buffer.len_bytes())).collect();
        spans.sort_unstable();
        if filled().any(PyUntypedBuffer::readonly)
            || spans.array_windows().any(|[(start, len), (next, _)]| start + len > *next)
        {
            return Err(PyValueError::new_err("the arrays to load into are read-only, or overlap"));
        }
        spans.into_iter().for_each(|(start, len)| prefer_huge_pages(start, len));
        // SAFETY: as above, and they have just been found writable and apart from one another.
        let slice = |buffer: &PyUntypedBuffer| match buffer.len_bytes() {
            0 => &mut [][..],
            len => unsafe { std::slice::from_raw_parts_mut(buffer.buf_ptr().cast(), len) },
        };
        Ok(self.0.iter().map(move |group| group.iter().map(slice).collect()))
    }
}

/// A new array is untouched memory, and faulting it in a small page at a time takes longer than the read.
fn prefer_huge_pages(start: usize, len: usize) {
    const HUGE: usize = 2 << 20;
    let (first, end) = (start.next_multiple_of(HUGE), (start + len) / HUGE * HUGE);
    #[cfg(target_os = "linux")]
    if first < end {
        // SAFETY: the range is within a live buffer, and this advice changes none of its bytes.
        unsafe { libc::madvise(first as *mut libc::c_void, end - first, libc::MADV_HUGEPAGE) };
    }
}
