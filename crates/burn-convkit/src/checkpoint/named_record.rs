//! Files of Burn's named MessagePack recorders, whose tensors can be listed before they are loaded.

use std::fmt;
use std::path::Path;

use burn::prelude::*;
use burn::record::{FullPrecisionSettings, NamedMpkBytesRecorder, Recorder};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::{LoadError, Shapes, load_record, mismatches, shapes};

pub(super) fn load<B: Backend, M: Module<B>>(module: &mut M, path: &Path) -> Result<(), LoadError> {
    let bytes = std::fs::read(path).map_err(|error| LoadError(error.to_string()))?;
    let mut walk = Walk::default();
    if let Err(error) = walk.deserialize(&mut rmp_serde::Deserializer::from_read_ref(&bytes)) {
        return Err(LoadError(format!("it is cut short or damaged in {}: {error}", walk.place())));
    }
    let wanted = shapes(module);
    let surplus = walk.shapes.keys().filter(|path| !wanted.contains_key(*path));
    let mut problems = mismatches(&walk.shapes, &wanted);
    problems.extend(surplus.map(|path| format!("{path} has no place in the module")));
    if !problems.is_empty() {
        return Err(LoadError(problems.join("; ")));
    }
    let device = module.devices().into_iter().next().unwrap_or_default();
    let record =
        Recorder::<B>::load(&NamedMpkBytesRecorder::<FullPrecisionSettings>::new(), bytes, &device);
    load_record(module, record.map_err(|error| LoadError(error.to_string()))?)
}

/// Visits any document. It stops with `path` at the fault.
#[derive(Default)]
struct Walk {
    path: Vec<String>,
    shapes: Shapes,
}

/// The tensor at `path` is saved under `item.{path}.param`.
#[derive(serde::Deserialize)]
struct Saved {
    shape: SavedShape,
}

#[derive(serde::Deserialize)]
#[serde(untagged)]
enum SavedShape {
    List(Vec<usize>),
    Named { dims: Vec<usize> },
}

impl Walk {
    fn place(&self) -> String {
        match self.path.split_first() {
            Some((part, path)) if part == "item" && !path.is_empty() => path.join("."),
            _ => "its header".into(),
        }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Walk {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! ignore {
    ($($method:ident($($type:ty)?)),+) => {$(
        fn $method<E: Error>(self $(, _: $type)?) -> Result<(), E> {
            Ok(())
        }
    )+};
}

impl<'de> Visitor<'de> for &mut Walk {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a record")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut previous = String::new();
        while let Some(key) = map.next_key::<String>()? {
            match (std::mem::replace(&mut previous, key.clone()).as_str(), key.as_str()) {
                ("id", "param") => {
                    let Saved { shape: SavedShape::List(dims) | SavedShape::Named { dims } } =
                        map.next_value()?;
                    self.shapes.insert(self.path.get(1..).unwrap_or_default().join("."), dims);
                }
                _ => {
                    self.path.push(key);
                    map.next_value_seed(&mut *self)?;
                    self.path.pop();
                }
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        for index in 0usize.. {
            self.path.push(index.to_string());
            let entry = entries.next_element_seed(&mut *self)?;
            self.path.pop();
            if entry.is_none() {
                break;
            }
        }
        Ok(())
    }

    // The entry of a setting or of an absent bias, and what describes the file.
    ignore!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_bytes(&[u8])
    );
}
