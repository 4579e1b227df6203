//! Which saved tensor belongs where in the module.

use std::collections::BTreeSet;

use super::numbering::Numbering;
use super::saved::StateDict;
use crate::checkpoint::contents::Contents;
use crate::checkpoint::origin::Origin;
use crate::checkpoint::place::{Place, Step};
use crate::nn::sparse_conv::is_sparse_conv;

/// Tensors that change what a layer computes. Its others, such as `num_batches_tracked` or a cached
/// mask, may be left out.
const PARAMETERS: [&str; 6] = ["weight", "bias", "gamma", "beta", "running_mean", "running_var"];

const NORMS: [&str; 5] = [
    "Struct:BatchNorm",
    "Struct:GroupNorm",
    "Struct:InstanceNorm",
    "Struct:LayerNorm",
    "Struct:RmsNorm",
];

pub(super) struct Names<'a> {
    wanted: &'a Contents,
    saved: &'a StateDict,
    origin: Origin,
    numbering: Numbering,
}

impl<'a> Names<'a> {
    pub fn new(wanted: &'a Contents, saved: &'a StateDict, origin: Origin) -> Self {
        let own: Vec<String> = wanted.slots.iter().map(|slot| name(&slot.place, origin)).collect();
        Self { wanted, saved, origin, numbering: Numbering::new(own.iter(), saved.keys()) }
    }

    /// The name by which errors know a place.
    pub fn in_module(&self, place: &Place) -> String {
        name(place, self.origin)
    }

    /// The name of the saved tensor that belongs at `place`.
    pub fn find(&self, place: &Place) -> Option<String> {
        self.saved_names(place).next()
    }

    /// The saved tensors that the module's tensors get.
    pub fn used(&self) -> BTreeSet<String> {
        self.wanted.slots.iter().filter_map(|slot| self.find(&slot.place)).collect()
    }

    /// Saved parameters of the module's layers that those layers cannot take. Layers that only the
    /// checkpoint has are not among them, so that a backbone loads from a whole network.
    pub fn leftovers(&self) -> BTreeSet<String> {
        let mut claimed = BTreeSet::new();
        // Other empty places may be plain `Tensor` fields, whose saved buffers are left out.
        for place in self.wanted.places.iter().filter(|place| self.is_bias_of_a_weight(place)) {
            claimed.extend(self.saved_names(place));
        }
        let tensors = self.wanted.slots.iter().map(|slot| &slot.place);
        let optional = self.wanted.places.iter().filter(|place| marks_a_layer(place));
        for place in tensors.chain(optional) {
            for parameter in PARAMETERS {
                claimed.extend(self.saved_names(&beside(place, parameter)));
            }
        }
        let used = self.used();
        claimed.extend(self.adapters(&used).cloned());
        &claimed - &used
    }

    /// From Burn 0.22 on, an adapter such as LoRA's is saved under the parameter that it changes.
    fn adapters(&self, parameters: &BTreeSet<String>) -> impl Iterator<Item = &String> {
        let is_under_one = |name: &&String| {
            name.match_indices('.').any(|(dot, _)| parameters.contains(&name[..dot]))
        };
        self.saved.keys().filter(|_| self.origin == Origin::Burn).filter(is_under_one)
    }

    /// Such as `in_proj_bias` in a module that has the tensor `in_proj_weight`.
    fn is_bias_of_a_weight(&self, place: &Place) -> bool {
        place.name().strip_suffix("bias").is_some_and(|stem| {
            let weight = format!("{stem}weight");
            self.wanted.slots.iter().any(|slot| slot.place.name() == weight)
        })
    }

    /// Those names for `place` that the checkpoint has, the exact one first.
    fn saved_names(&self, place: &Place) -> impl Iterator<Item = String> + use<'a> {
        let foreign = place.0.last().and_then(|field| foreign_name(field, self.origin));
        let places = [Some(place.clone()), foreign.map(|name| beside(place, &name))];
        let names = places.map(|place| self.numbering.saved_name(&self.in_module(&place?)));
        let saved = self.saved;
        names.into_iter().flatten().filter(move |name| saved.contains_key(name))
    }
}

/// Only Burn saves the variants of enums.
fn name(place: &Place, origin: Origin) -> String {
    let steps = place.0.iter().filter(|step| origin == Origin::Burn || !is_variant(step));
    Place(steps.cloned().collect()).name()
}

fn is_variant(step: &Step) -> bool {
    step.container.starts_with("Enum:")
}

/// Whether the place shows that a layer is there, even if it holds no tensor: it is an optional
/// parameter, or the choice of layer at one index of a list.
fn marks_a_layer(place: &Place) -> bool {
    match place.0.as_slice() {
        [.., index, last] if is_variant(last) => index.name.parse::<usize>().is_ok(),
        [.., last] => PARAMETERS.contains(&last.name.as_str()),
        [] => false,
    }
}

/// The place of another field of the same layer.
fn beside(place: &Place, field: &str) -> Place {
    let mut other = place.clone();
    match other.0.last_mut() {
        Some(last) if !is_variant(last) => last.name = field.into(),
        _ => other.enter(field, ""),
    }
    other
}

/// What `origin` calls a field of one of our layers or Burn's, if that is another name.
fn foreign_name(field: &Step, origin: Origin) -> Option<String> {
    let layer = field.container.as_str();
    let in_pytorch = match field.name.as_str() {
        "gamma" if NORMS.contains(&layer) => "weight",
        "beta" if NORMS.contains(&layer) => "bias",
        "alpha" if layer == "Struct:PRelu" => "weight",
        same => same,
    };
    let name = match (origin, layer) {
        (Origin::Burn, _) => return None,
        (Origin::MinkowskiEngine, "Struct:BatchNorm") => format!("bn.{in_pytorch}"),
        (Origin::MinkowskiEngine, "Struct:Linear") => format!("linear.{in_pytorch}"),
        (Origin::MinkowskiEngine, _) if is_sparse_conv(layer) && in_pytorch == "weight" => {
            "kernel".into()
        }
        _ => in_pytorch.into(),
    };
    (name != field.name).then_some(name)
}
