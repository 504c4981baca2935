//! Values to payloads and back, through the saver's serialiser or, where that is sure to give the
//! same result, around it.

use std::collections::HashMap;

use backspool::Item;
use backspool::graph::Payload;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyList, PyType};

use super::Object;
use super::memo::{Known, Memo, Place};
use super::unpack::{MessageClass, Unpacker};
use crate::host::CollectorPause;

/// The usual tag, which is stored as none.
const MESSAGE_PACK: &str = "msgpack";

#[pyclass(frozen, module = "backspool._native")]
pub struct Codec {
    serde: Py<PyAny>,
    /// Whether the serialiser treats a list as its items, and these classes as their fields.
    is_understood: bool,
    /// Whether it is the stock one itself, with nothing around it.
    is_bare: bool,
    classes: Vec<MessageClass>,
    pub(super) transcript_ref: Py<PyAny>,
    memo: Memo,
}

#[pymethods]
impl Codec {
    #[new]
    fn new(
        serde: Py<PyAny>,
        is_understood: bool,
        is_bare: bool,
        classes: Vec<Bound<'_, PyType>>,
        transcript_ref: Py<PyAny>,
    ) -> PyResult<Self> {
        let classes = classes.into_iter().map(MessageClass::new).collect::<PyResult<_>>()?;
        Ok(Self { serde, is_understood, is_bare, classes, transcript_ref, memo: Memo::default() })
    }
}

impl Codec {
    pub fn dump_whole(&self, value: &Object) -> PyResult<Item> {
        let py = value.py();
        let (tag, bytes): (String, Object) =
            self.serde.bind(py).call_method1(intern!(py, "dumps_typed"), (value,))?.extract()?;
        let tag = if tag == MESSAGE_PACK { "" } else { &tag };
        Ok(Item::keyed(tag.as_bytes(), &bytes.extract::<std::borrow::Cow<[u8]>>()?))
    }

    /// A list that was last seen at `place` is serialised only where it has changed.
    pub fn dump(&self, value: &Object, place: Option<Place>) -> PyResult<Payload> {
        let is_number =
            |first: Object| first.is_instance_of::<PyInt>() || first.is_instance_of::<PyFloat>();
        let list = value.cast_exact::<PyList>().ok().filter(|list| {
            self.is_understood && list.get_item(0).is_ok_and(|first| !is_number(first))
        });
        let Some(list) = list else { return self.dump_whole(value).map(Payload::Whole) };
        // Nodes may run, and change the list, whenever the serialiser does.
        let objects: Vec<Object> = list.iter().collect();
        let Some(place) = place else {
            return objects
                .iter()
                .map(|object| self.dump_whole(object))
                .collect::<PyResult<_>>()
                .map(Payload::List);
        };
        let (mut known, py) = (self.memo.take(place), value.py());
        let is_same = |(known, object): &(&Known, &Object)| {
            known.shape.address() == object.as_ptr() as usize && known.shape.still_holds(py)
        };
        let same = known.iter().zip(&objects).take_while(is_same).count();
        let mut moved: HashMap<usize, Known> =
            known.drain(same..).map(|known| (known.shape.address(), known)).collect();
        let mut items = Vec::with_capacity(objects.len());
        items.extend(known.iter().map(|known| known.item.clone()));
        for object in &objects[same..] {
            let found = moved
                .remove(&(object.as_ptr() as usize))
                .filter(|found| found.shape.still_holds(py));
            let (item, found) = match found {
                Some(found) => (found.item.clone(), Some(found)),
                None => {
                    let shape = self.shape_of(object);
                    let item = self.dump_whole(object)?;
                    let shape = shape.filter(|shape| shape.still_holds(py));
                    (item.clone(), shape.map(|shape| Known { shape, item }))
                }
            };
            items.push(item);
            known.extend(found);
        }
        self.memo.put(place, known);
        Ok(Payload::List(items))
    }

    pub fn load_whole<'py>(&self, py: Python<'py>, item: &Item) -> PyResult<Object<'py>> {
        self.load_with(&mut Unpacker::new(py, &self.classes), py, item)
    }

    pub fn load_each<'py>(&self, py: Python<'py>, items: &[Item]) -> PyResult<Vec<Object<'py>>> {
        let (mut unpacker, _paused) = (Unpacker::new(py, &self.classes), CollectorPause::begin(py));
        items.iter().map(|item| self.load_with(&mut unpacker, py, item)).collect()
    }

    pub fn load<'py>(
        &self,
        py: Python<'py>,
        payload: Payload,
        place: Option<Place>,
    ) -> PyResult<Object<'py>> {
        let items = match payload {
            Payload::Whole(item) => return self.load_whole(py, &item),
            Payload::List(items) => items,
        };
        let objects = self.load_each(py, &items)?;
        if let Some(place) = place.filter(|_| self.is_understood) {
            let known = |(object, item): (&Object, Item)| {
                Some(Known { shape: self.shape_of(object)?, item })
            };
            self.memo.put(place, objects.iter().zip(items).filter_map(known).collect());
        }
        Ok(PyList::new(py, objects)?.into_any())
    }

    pub fn forget(&self, thread: &str) {
        self.memo.forget(thread);
    }

    fn shape_of(&self, object: &Object) -> Option<super::shape::Shape> {
        super::shape::Shape::of(object, &self.classes)
    }

    fn load_with<'py, 'i>(
        &self,
        unpacker: &mut Unpacker<'py, 'i>,
        py: Python<'py>,
        item: &'i Item,
    ) -> PyResult<Object<'py>> {
        let unpacked = (self.is_bare && item.key().is_empty())
            .then(|| unpacker.unpack(item.bytes()))
            .flatten();
        unpacked.map_or_else(
            || {
                let tag = Some(String::from_utf8_lossy(item.key()))
                    .filter(|tag| !tag.is_empty())
                    .unwrap_or(MESSAGE_PACK.into());
                self.serde.bind(py).call_method1(
                    intern!(py, "loads_typed"),
                    ((tag, PyBytes::new(py, item.bytes())),),
                )
            },
            Ok,
        )
    }
}
