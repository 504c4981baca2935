//! Tells that an object has not changed, without serialising or comparing it.
//!
//! Its own identity says nothing, since nodes edit messages in place. But if every container in it
//! still holds the very same objects in the same order, and all else is immutable, it is unchanged.
//! Each of them is kept alive here, so no address can be reused.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use pyo3::{ffi, intern};

use super::Object;
use super::unpack::MessageClass;

/// An object with more parts than this, or that holds itself, is serialised every time.
const MAX_PARTS: usize = 1 << 16;

pub struct Shape {
    /// The object, and then the contents of each container in turn.
    parts: Vec<Py<PyAny>>,
    containers: Vec<Container>,
}

struct Container {
    kind: Kind,
    /// Its own place among the parts.
    place: u32,
    /// Where its own parts are.
    start: u32,
    len: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Dict,
    List,
    Tuple,
    Message,
}

impl Shape {
    /// `None` if it has a part of a type that is not known to be safe.
    pub fn of(object: &Object, classes: &[MessageClass]) -> Option<Self> {
        let (py, mut parts, mut containers) =
            (object.py(), Vec::with_capacity(32), Vec::with_capacity(8));
        parts.push(object.clone().unbind());
        let mut place = 0;
        while let Some(part) = parts.get(place).filter(|_| parts.len() < MAX_PARTS) {
            if !is_immutable(part.bind(py)) {
                let (part, start) = (part.bind(py).clone(), parts.len());
                let kind = kind_of(&part, classes)?;
                each_part(&part, kind, |inner| {
                    parts.push(inner.to_owned().unbind());
                    true
                })
                .then_some(())?;
                // Its other fields are in a dict that is replaced only along with the first.
                let len = (parts.len() - start) as u32;
                if kind == Kind::Message {
                    parts.push(part.getattr(intern!(py, "__pydantic_extra__")).ok()?.unbind());
                }
                containers.push(Container { kind, place: place as u32, start: start as u32, len });
            }
            place += 1;
        }
        (place == parts.len()).then_some(Self { parts, containers })
    }

    pub fn address(&self) -> usize {
        self.parts[0].as_ptr() as usize
    }

    pub fn still_holds(&self, py: Python<'_>) -> bool {
        self.containers.iter().all(|&Container { kind, place, start, len }| {
            let mut expected = self.parts[start as usize..][..len as usize].iter();
            let is_expected = |found: Borrowed<PyAny>| {
                expected.next().is_some_and(|next| next.as_ptr() == found.as_ptr())
            };
            each_part(self.parts[place as usize].bind(py), kind, is_expected)
                && expected.next().is_none()
        })
    }
}

fn is_immutable(part: &Object) -> bool {
    part.is_exact_instance_of::<PyString>()
        || part.is_none()
        || part.is_exact_instance_of::<PyInt>()
        || part.is_exact_instance_of::<PyBool>()
        || part.is_exact_instance_of::<PyFloat>()
        || part.is_exact_instance_of::<PyBytes>()
}

fn kind_of(part: &Object, classes: &[MessageClass]) -> Option<Kind> {
    let kinds = [
        (part.is_exact_instance_of::<PyDict>(), Kind::Dict),
        (part.is_exact_instance_of::<PyList>(), Kind::List),
        (part.is_exact_instance_of::<PyTuple>(), Kind::Tuple),
        (classes.iter().any(|class| class.is_of(part)), Kind::Message),
    ];
    kinds.into_iter().find_map(|(is_it, kind)| is_it.then_some(kind))
}

/// Stops, and is `false`, as soon as `visit` is. `visit` must run no Python.
///
/// This is most of the work of a `put`, so it counts no references.
#[allow(unsafe_code, reason = "the safe iterators take and drop a reference to every part")]
fn each_part<'py>(
    container: &Object<'py>,
    kind: Kind,
    mut visit: impl FnMut(Borrowed<'_, 'py, PyAny>) -> bool,
) -> bool {
    let (py, pointer) = (container.py(), container.as_ptr());
    // SAFETY: `container` is of the exact type that `kind` says, and an instance of a built-in type
    // cannot change it. Python's lock is held and no Python runs, so what is borrowed stays alive.
    unsafe {
        let mut visit = |part| visit(Borrowed::from_ptr(py, part));
        match kind {
            Kind::List => (0..ffi::PyList_Size(pointer))
                .all(|index| visit(ffi::PyList_GetItem(pointer, index))),
            Kind::Tuple => (0..ffi::PyTuple_Size(pointer))
                .all(|index| visit(ffi::PyTuple_GetItem(pointer, index))),
            Kind::Dict => {
                let (mut position, mut key, mut value) =
                    (0, std::ptr::null_mut(), std::ptr::null_mut());
                while ffi::PyDict_Next(pointer, &mut position, &mut key, &mut value) != 0 {
                    if !(visit(key) && visit(value)) {
                        return false;
                    }
                }
                true
            }
            Kind::Message => {
                let fields = ffi::PyObject_GenericGetDict(pointer, std::ptr::null_mut());
                Bound::from_owned_ptr_or_err(py, fields).is_ok_and(|fields| visit(fields.as_ptr()))
            }
        }
    }
}
