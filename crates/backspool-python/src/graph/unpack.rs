//! Reads the stock serialiser's MessagePack, where it has only plain data and stock messages.
//!
//! A message is built without being validated again, which is most of the cost of reading. That is
//! done only if the stored fields are the installed class's, and validating would change none.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PyString, PyType};
use pyo3::{ffi, intern};
use rmp::Marker;
use rmp::decode::{
    read_array_len, read_bin_len, read_ext_meta, read_f64, read_int, read_map_len, read_str_len,
};

use super::Object;

/// The extension that holds `[module, class, fields, method]`.
const PYDANTIC: i8 = 5;

const MAX_DEPTH: usize = 64;

/// How many distinct keys one unpacker shares between dicts.
const SHARED_KEYS: usize = 48;

pub struct MessageClass {
    class: Py<PyType>,
    /// How each stored instance begins: its module and name.
    opening: Vec<u8>,
    fields: Vec<(String, Py<PyString>)>,
    /// Every field as `None`. Copying it is quicker than filling a new dict.
    blank: Py<PyDict>,
    names: Py<PyFrozenSet>,
}

/// Each method gives `None` where the serialiser must do the work.
pub struct Unpacker<'py, 'a> {
    py: Python<'py>,
    classes: &'a [MessageClass],
    keys: Vec<(&'a [u8], Object<'py>)>,
}

impl MessageClass {
    pub fn new(class: Bound<'_, PyType>) -> PyResult<Self> {
        let (py, mut opening, mut fields) =
            (class.py(), vec![Marker::FixArray(4).to_u8()], Vec::new());
        for name in [class.module()?, class.name()?] {
            rmp::encode::write_str(&mut opening, name.to_str()?).expect("a vector takes any write");
        }
        let blank = PyDict::new(py);
        for name in class.getattr("model_fields")?.try_iter()? {
            let name: String = name?.extract()?;
            blank.set_item(PyString::intern(py, &name), py.None())?;
            fields.push((name.clone(), PyString::intern(py, &name).unbind()));
        }
        let names = PyFrozenSet::new(py, blank.keys())?.unbind();
        Ok(Self { class: class.unbind(), opening, fields, blank: blank.unbind(), names })
    }

    pub fn is_of(&self, object: &Object) -> bool {
        object.get_type_ptr().cast() == self.class.as_ptr()
    }

    /// What `model_construct` does.
    #[allow(unsafe_code, reason = "going through `object.__setattr__` takes twice as long")]
    fn instantiate<'py>(&self, fields: &Bound<'py, PyDict>) -> PyResult<Object<'py>> {
        let (py, null) = (fields.py(), std::ptr::null_mut());
        // SAFETY: every pointer is to a live object, of a type that the function takes, and each result
        // is checked. A model has no native state, so allocating it is all that `__new__` does.
        unsafe {
            let message = Bound::from_owned_ptr_or_err(
                py,
                ffi::PyType_GenericNew(self.class.as_ptr().cast(), null, null),
            )?;
            let names = Bound::from_owned_ptr_or_err(py, ffi::PySet_New(self.names.as_ptr()))?;
            // It only ever holds names, so it can be in no cycle.
            ffi::PyObject_GC_UnTrack(names.as_ptr().cast());
            let extra = PyDict::new(py);
            for (name, value) in [
                (intern!(py, "__dict__"), fields.as_ptr()),
                (intern!(py, "__pydantic_fields_set__"), names.as_ptr()),
                (intern!(py, "__pydantic_extra__"), extra.as_ptr()),
                (intern!(py, "__pydantic_private__"), ffi::Py_None()),
            ] {
                if ffi::PyObject_GenericSetAttr(message.as_ptr(), name.as_ptr(), value) != 0 {
                    return Err(PyErr::fetch(py));
                }
            }
            Ok(message)
        }
    }
}

impl<'py, 'a> Unpacker<'py, 'a> {
    pub fn new(py: Python<'py>, classes: &'a [MessageClass]) -> Self {
        Self { py, classes, keys: Vec::new() }
    }

    pub fn unpack(&mut self, mut bytes: &'a [u8]) -> Option<Object<'py>> {
        self.value(&mut bytes, 0).filter(|_| bytes.is_empty())
    }

    fn value(&mut self, bytes: &mut &'a [u8], depth: usize) -> Option<Object<'py>> {
        use Marker::*;
        let py = self.py;
        Some(match Marker::from_u8(*bytes.first().filter(|_| depth < MAX_DEPTH)?) {
            Null => bytes.split_off_first().map(|_| py.None().into_bound(py))?,
            flag @ (True | False) => bytes
                .split_off_first()
                .map(|_| PyBool::new(py, flag == True).to_owned().into_any())?,
            FixPos(_) | FixNeg(_) | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 => {
                PyInt::new(py, read_int::<i64, _>(bytes).ok()?).into_any()
            }
            F64 => PyFloat::new(py, read_f64(bytes).ok()?).into_any(),
            FixStr(_) | Str8 | Str16 | Str32 => {
                PyString::from_bytes(py, text(bytes)?).ok()?.into_any()
            }
            Bin8 | Bin16 | Bin32 => {
                let len = read_bin_len(bytes).ok()?;
                PyBytes::new(py, bytes.split_off(..len as usize)?).into_any()
            }
            FixArray(_) | Array16 | Array32 => {
                let list = PyList::empty(py);
                (0..read_array_len(bytes).ok()?)
                    .try_for_each(|_| list.append(self.value(bytes, depth + 1)?).ok())?;
                list.into_any()
            }
            FixMap(_) | Map16 | Map32 => {
                let dict = PyDict::new(py);
                (0..read_map_len(bytes).ok()?).try_for_each(|_| {
                    dict.set_item(self.key(bytes)?, self.value(bytes, depth + 1)?).ok()
                })?;
                dict.into_any()
            }
            Ext8 | Ext16 | Ext32 => {
                let extension =
                    read_ext_meta(bytes).ok().filter(|extension| extension.typeid == PYDANTIC)?;
                self.message(bytes.split_off(..extension.size as usize)?, depth + 1)?
            }
            _ => return None,
        })
    }

    fn key(&mut self, bytes: &mut &'a [u8]) -> Option<Object<'py>> {
        let text = text(bytes)?;
        if let Some((_, known)) = self.keys.iter().find(|(known, _)| *known == text) {
            return Some(known.clone());
        }
        let key = PyString::from_bytes(self.py, text).ok()?.into_any();
        self.keys.extend((self.keys.len() < SHARED_KEYS).then(|| (text, key.clone())));
        Some(key)
    }

    fn message(&mut self, stored: &'a [u8], depth: usize) -> Option<Object<'py>> {
        let (class, mut bytes) = self
            .classes
            .iter()
            .find_map(|class| Some((class, stored.strip_prefix(&class.opening[..])?)))?;
        (read_map_len(&mut bytes).ok()? as usize == class.fields.len()).then_some(())?;
        let (fields, mut has_raw_calls) = (class.blank.bind(self.py).copy().ok()?, false);
        for (name, key) in &class.fields {
            (text(&mut bytes)? == name.as_bytes()).then_some(())?;
            let value =
                if name == "type" { self.key(&mut bytes)? } else { self.value(&mut bytes, depth)? };
            is_valid(name, &value, &mut has_raw_calls)?.then_some(())?;
            if !value.is_none() {
                fields.set_item(key, value).ok()?;
            }
        }
        class.instantiate(&fields).ok()
    }
}

/// Whether validation would leave a field as it is. It might not, if it was edited in place.
fn is_valid(name: &str, value: &Object, has_raw_calls: &mut bool) -> Option<bool> {
    let (py, is_text) = (value.py(), value.is_exact_instance_of::<PyString>());
    Some(match name {
        "content" => {
            is_text
                || value.cast_exact::<PyList>().ok()?.iter().all(|block| {
                    block.is_exact_instance_of::<PyString>()
                        || block.is_exact_instance_of::<PyDict>()
                })
        }
        "id" | "name" => is_text || value.is_none(),
        "tool_call_id" => is_text,
        "additional_kwargs" => {
            *has_raw_calls =
                value.cast_exact::<PyDict>().ok()?.contains(intern!(py, "tool_calls")).ok()?;
            true
        }
        // Calls that are only in `additional_kwargs` would be parsed, and others given their `type`.
        "tool_calls" | "invalid_tool_calls" => {
            let calls = value.cast_exact::<PyList>().ok()?;
            let is_whole = |call: Object| call.contains(intern!(py, "type")).unwrap_or(false);
            !(std::mem::take(has_raw_calls) && calls.is_empty()) && calls.iter().all(is_whole)
        }
        _ => true,
    })
}

fn text<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = read_str_len(bytes).ok()?;
    bytes.split_off(..len as usize)
}
