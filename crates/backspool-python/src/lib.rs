//! `backspool._native`. It converts Python's values and calls the library; `python/` has the public face.

#![allow(clippy::needless_pass_by_value, reason = "arguments are extracted from Python")]

mod buffers;
mod conversation;
mod graph;
mod host;
mod run;
mod store;
mod thread;
mod values;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    host::install(module)?;
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<store::Store>()?;
    module.add_class::<thread::Thread>()?;
    module.add_class::<conversation::Conversation>()?;
    module.add_function(wrap_pyfunction!(run::encode, module)?)?;
    module.add_class::<run::Run>()?;
    module.add_class::<run::Saved>()?;
    module.add_class::<run::Shard>()?;
    module.add_class::<graph::Graph>()?;
    module.add_class::<graph::Entry>()?;
    module.add_class::<graph::Codec>()
}
