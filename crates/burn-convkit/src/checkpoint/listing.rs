//! The tensors in a named MessagePack record, listed without knowing the record's type.

use std::collections::BTreeMap;
use std::fmt;

use burn::prelude::*;
use burn::tensor::DType;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::error::{LoadError, LoadErrorKind};
use super::values::with_valid_booleans;

/// By their paths in the module.
pub(super) type Listing<'a> = BTreeMap<String, Listed<'a>>;

/// The tensor at `path` is saved under `item.{path}.param`.
#[derive(serde::Deserialize)]
pub(super) struct Listed<'a> {
    pub bytes: &'a [u8],
    pub shape: ListedShape,
    pub dtype: DType,
}

#[derive(serde::Deserialize)]
#[serde(untagged)]
pub(super) enum ListedShape {
    List(Vec<usize>),
    Named { dims: Vec<usize> },
}

impl Listed<'_> {
    pub fn shape(&self) -> &[usize] {
        let (ListedShape::List(dims) | ListedShape::Named { dims }) = &self.shape;
        dims
    }

    pub fn to_data(&self) -> TensorData {
        let shape = self.shape().to_vec();
        with_valid_booleans(TensorData::from_bytes_vec(self.bytes.to_vec(), shape, self.dtype))
    }
}

pub(super) fn list(record: &[u8]) -> Result<Listing<'_>, LoadError> {
    let mut walk = Walk::default();
    let Err(error) = walk.deserialize(&mut rmp_serde::Deserializer::from_read_ref(record)) else {
        return Ok(walk.tensors);
    };
    let damage = LoadErrorKind::unreadable(format!("it is cut short or damaged: {error}"));
    match walk.path.split_first() {
        Some((part, path)) if part == "item" && !path.is_empty() => {
            Err(damage.of_tensor(&path.join(".")).into_error())
        }
        _ => Err(damage.of_checkpoint()),
    }
}

/// Visits any document. It stops with `path` at the fault.
#[derive(Default)]
struct Walk<'a> {
    path: Vec<String>,
    tensors: Listing<'a>,
}

impl<'de> DeserializeSeed<'de> for &mut Walk<'de> {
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

impl<'de> Visitor<'de> for &mut Walk<'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a record")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut previous = String::new();
        while let Some(key) = map.next_key::<String>()? {
            if previous == "id" && key == "param" {
                let name = self.path.get(1..).unwrap_or_default().join(".");
                self.tensors.insert(name, map.next_value()?);
            } else {
                self.path.push(key.clone());
                map.next_value_seed(&mut *self)?;
                self.path.pop();
            }
            previous = key;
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
