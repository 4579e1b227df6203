//! PyTorch's weight normalisation, which saves a weight as a magnitude and a direction.

use std::rc::Rc;

use burn::prelude::*;
use burn::tensor::DType;

use super::saved::{Saved, StateDict};
use crate::checkpoint::contents::Contents;
use crate::checkpoint::error::LoadErrorKind;
use crate::checkpoint::values;

/// The names of the magnitude and of the direction: those of `torch.nn.utils.weight_norm`, and those
/// of its successor in `parametrizations`.
const NAMINGS: [[&str; 2]; 2] = [
    ["weight_g", "weight_v"],
    ["parametrizations.weight.original0", "parametrizations.weight.original1"],
];

/// Adds `weight = magnitude * direction / |direction|` to each layer that has the two and no weight.
pub(super) fn add_folded_weights(saved: &mut StateDict, wanted: &Contents) {
    let mut folded = Vec::new();
    for [magnitude_name, direction_name] in NAMINGS {
        for (name, direction) in saved.iter() {
            let Some(layer) = name.strip_suffix(direction_name) else { continue };
            let Some(magnitude) = saved.get(&format!("{layer}{magnitude_name}")) else { continue };
            if !keeps_the_parts(wanted, name) {
                folded.push((format!("{layer}weight"), fold_on_reading(magnitude, direction)));
            }
        }
    }
    for (name, weight) in folded {
        saved.entry(name).or_insert(weight);
    }
}

/// Whether the module has a parameter for this direction itself. Its lists may be numbered otherwise.
fn keeps_the_parts(wanted: &Contents, direction: &str) -> bool {
    let fields = |name: &str| -> Vec<String> {
        name.split('.').filter(|step| step.parse::<usize>().is_err()).map(String::from).collect()
    };
    let last = direction.rsplit('.').next().unwrap_or_default();
    let names = wanted.slots.iter().map(|slot| slot.place.name());
    names.filter(|name| name.ends_with(last)).any(|name| fields(&name) == fields(direction))
}

fn fold_on_reading(magnitude: &Saved, direction: &Saved) -> Saved {
    let parts = [magnitude.clone(), direction.clone()];
    let read = move || fold(&read_floats(&parts[0])?, &read_floats(&parts[1])?);
    Saved { read: Rc::new(read), ..direction.clone() }
}

fn read_floats(saved: &Saved) -> Result<TensorData, LoadErrorKind> {
    let data = (saved.read)()?;
    if !data.dtype.is_float() {
        return Err(LoadErrorKind::WrongType { saved: data.dtype, needed: DType::F32 });
    }
    values::check(data.as_bytes(), data.shape.as_slice(), data.dtype, DType::F32)?;
    Ok(data)
}

/// The weight, in f64.
fn fold(magnitude: &TensorData, direction: &TensorData) -> Result<TensorData, LoadErrorKind> {
    let shape = direction.shape.as_slice();
    let inner = entries_per_step(magnitude.shape.as_slice(), shape).ok_or_else(|| {
        LoadErrorKind::unreadable(format!(
            "its weight norm has a magnitude of shape {:?}, which does not fit its direction of {shape:?}",
            magnitude.shape.as_slice()
        ))
    })?;
    let magnitudes: Vec<f64> = magnitude.iter().collect();
    let owner = |at: usize| at / inner % magnitudes.len();
    let mut squares = vec![0.0; magnitudes.len()];
    for (at, value) in direction.iter::<f64>().enumerate() {
        squares[owner(at)] += value * value;
    }
    let scaled =
        |(at, value): (usize, f64)| value * magnitudes[owner(at)] / squares[owner(at)].sqrt();
    Ok(TensorData::new(direction.iter().enumerate().map(scaled).collect(), shape.to_vec()))
}

/// Entries of the direction from one magnitude's to the next one's. The magnitudes run along the axis
/// that PyTorch calls `dim`, or there is one for all.
fn entries_per_step(magnitude: &[usize], direction: &[usize]) -> Option<usize> {
    let mut long_axes = (0..magnitude.len()).filter(|&axis| magnitude[axis] != 1);
    let Some(axis) = long_axes.next() else { return Some(1) };
    let fits = long_axes.next().is_none()
        && magnitude.len() == direction.len()
        && magnitude[axis] == direction[axis];
    fits.then(|| direction[axis + 1..].iter().product())
}
