//! Python's values as JSON that reads back exactly. What JSON lacks is written `{"$tag": payload}`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use serde::Serialize;

use crate::host::exception;

/// Each level may take three of JSON's.
const MAX_DEPTH: usize = 100;

pub struct Encoder<'py> {
    /// Gives `(tag, payload)` for a value of any other type and its dotted path, or raises `TypeError`.
    special: Bound<'py, PyAny>,
    /// The keys and indexes that lead to the value being written.
    path: Vec<Step<'py>>,
    json: Vec<u8>,
}

enum Step<'py> {
    Key(Bound<'py, PyAny>),
    Index(usize),
    Payload,
}

impl<'py> Encoder<'py> {
    pub fn new(special: Bound<'py, PyAny>) -> Self {
        Self { special, path: Vec::new(), json: Vec::new() }
    }

    pub fn whole(mut self, state: &Bound<'py, PyAny>) -> PyResult<Vec<u8>> {
        self.write(state).map(|()| self.json)
    }

    /// The JSON of `state[name]`.
    pub fn member(
        &mut self,
        name: &Bound<'py, PyAny>,
        value: &Bound<'py, PyAny>,
    ) -> PyResult<Vec<u8>> {
        self.within(Step::Key(name.clone()), value).map(|()| std::mem::take(&mut self.json))
    }

    /// The JSON of each item of `state[name]`.
    pub fn items(
        &mut self,
        name: &Bound<'py, PyAny>,
        list: &Bound<'py, PyList>,
    ) -> PyResult<Vec<backspool::Item>> {
        self.path.push(Step::Key(name.clone()));
        let item = |(index, value)| {
            self.json.clear();
            self.within(Step::Index(index), &value).map(|()| self.json[..].into())
        };
        let items = list.iter().enumerate().map(item).collect();
        self.json.clear();
        self.path.pop();
        items
    }

    fn within(&mut self, step: Step<'py>, value: &Bound<'py, PyAny>) -> PyResult<()> {
        self.path.push(step);
        if self.path.len() > MAX_DEPTH {
            self.path.truncate(5);
            return Err(self.refusal(&format!("it holds itself, or nests over {MAX_DEPTH} deep")));
        }
        self.write(value).inspect(|()| drop(self.path.pop()))
    }

    fn write(&mut self, value: &Bound<'py, PyAny>) -> PyResult<()> {
        if let Some(text) = value.cast_exact::<PyString>().ok().and_then(|text| text.to_str().ok())
        {
            self.scalar(&text);
        } else if value.is_none() {
            self.scalar(&());
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            self.scalar(&flag.is_true());
        } else if let Some(number) =
            value.cast_exact::<PyInt>().ok().and_then(|number| number.extract::<i64>().ok())
        {
            self.scalar(&number);
        } else if let Some(number) = value
            .cast_exact::<PyFloat>()
            .ok()
            .map(|number| number.value())
            .filter(|number| number.is_finite())
        {
            self.scalar(&number);
        } else if let Ok(list) = value.cast_exact::<PyList>() {
            self.list(list.iter())?;
        } else if let Ok(dict) = value.cast_exact::<PyDict>() {
            self.dict(dict)?;
        } else if let Ok(tuple) = value.cast_exact::<PyTuple>() {
            self.tagged("tuple", |this| this.list(tuple.iter()))?;
        } else if let Ok(bytes) = value.cast_exact::<PyBytes>() {
            self.tagged("bytes", |this| {
                this.scalar(&STANDARD.encode(bytes.as_bytes()));
                Ok(())
            })?;
        } else {
            let py = value.py();
            let described = self.special.call1((value, self.dotted_path())).map_err(|error| {
                match error.is_instance_of::<pyo3::exceptions::PyTypeError>(py) {
                    true => self.refusal(&error.value(py).to_string()),
                    false => error,
                }
            });
            let (tag, payload): (String, Bound<PyAny>) = described?.extract()?;
            self.tagged(&tag, |this| this.within(Step::Payload, &payload))?;
        }
        Ok(())
    }

    fn list(&mut self, items: impl Iterator<Item = Bound<'py, PyAny>>) -> PyResult<()> {
        self.separated(*b"[]", items.enumerate(), |this, (index, item)| {
            this.within(Step::Index(index), &item)
        })
    }

    fn dict(&mut self, dict: &Bound<'py, PyDict>) -> PyResult<()> {
        // Another thread may change it while `special` runs.
        let pairs: Vec<_> = dict.iter().collect();
        let is_name = |key: &Bound<PyAny>| {
            let name = key.cast_exact::<PyString>().ok().and_then(|name| name.to_str().ok());
            name.is_some_and(|name| pairs.len() > 1 || !name.starts_with('$'))
        };
        let write_pair =
            |this: &mut Self, (key, value): &(Bound<'py, PyAny>, Bound<'py, PyAny>), between| {
                this.within(Step::Payload, key)?;
                this.json.push(between);
                this.within(Step::Key(key.clone()), value)
            };
        match pairs.iter().all(|(key, _)| is_name(key)) {
            true => self.separated(*b"{}", pairs.iter(), |this, pair| write_pair(this, pair, b':')),
            false => self.tagged("dict", |this| {
                this.separated(*b"[]", pairs.iter(), |this, pair| write_pair(this, pair, b','))
            }),
        }
    }

    fn separated<T>(
        &mut self,
        [open, close]: [u8; 2],
        items: impl Iterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> PyResult<()>,
    ) -> PyResult<()> {
        self.json.push(open);
        for (index, item) in items.enumerate() {
            self.json.extend((index > 0).then_some(b','));
            write(self, item)?;
        }
        self.json.push(close);
        Ok(())
    }

    fn tagged(
        &mut self,
        tag: &str,
        payload: impl FnOnce(&mut Self) -> PyResult<()>,
    ) -> PyResult<()> {
        self.json.extend(format!("{{\"${tag}\":").bytes());
        payload(self).inspect(|()| self.json.push(b'}'))
    }

    fn scalar(&mut self, value: &impl Serialize) {
        serde_json::to_writer(&mut self.json, value).expect("a vector takes any scalar");
    }

    fn dotted_path(&self) -> String {
        let name = |step: &Step| match step {
            Step::Key(key) => Some(key.to_string()),
            Step::Index(index) => Some(index.to_string()),
            Step::Payload => None,
        };
        self.path.iter().filter_map(name).collect::<Vec<_>>().join(".")
    }

    fn refusal(&self, cause: &str) -> PyErr {
        let spell = |step: &Step| match step {
            Step::Key(key) => format!("[{key:?}]"),
            Step::Index(index) => format!("[{index}]"),
            Step::Payload => String::new(),
        };
        let path: String = self.path.iter().map(spell).collect();
        exception(
            self.special.py(),
            "UnstorableError",
            format!("state{path} cannot be stored: {cause}"),
        )
    }
}
