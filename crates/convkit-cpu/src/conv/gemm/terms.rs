//! The rows of a panel, and which of them each phase sums.
//!
//! A *shift* is the distance from a cell's origin to a source position that some tap reads. A panel
//! has a row for each shift of each source channel. Phases that read the same shifts form a *class*,
//! and are rows of one product: a transposed layer whose kernel is its stride has just one.

use std::collections::BTreeMap;

use crate::conv::correlation::{Correlation, points};
use crate::index::Table;

pub(super) type Shift = [isize; 4];

pub(super) struct Terms {
    pub shifts: Vec<Shift>,
    pub classes: Vec<Class>,
    /// In row-major order.
    pub phases: Vec<Phase>,
}

#[derive(Default)]
pub(super) struct Class {
    /// Which of all the shifts it reads, in the order of its weights.
    pub shifts: Vec<usize>,
    pub phases: usize,
    /// Of the classes before it.
    pub phases_before: usize,
    /// Of all the phases of the classes before it.
    pub taps_before: usize,
}

pub(super) struct Phase {
    pub class: usize,
    /// Its place among the phases of its class.
    pub member: usize,
    /// The position in the kernel for each shift of its class.
    pub taps: Vec<usize>,
}

impl Terms {
    pub(super) fn new(correlation: &Correlation) -> Self {
        let mut terms = Self { shifts: Vec::new(), classes: Vec::new(), phases: Vec::new() };
        let mut shift_numbers = BTreeMap::new();
        let mut class_numbers = BTreeMap::new();
        for place in points(correlation.phases()) {
            let mut taps = Vec::new();
            let mut shifts = Vec::new();
            for (tap, shift) in correlation.taps_of(place) {
                taps.push(tap);
                shifts.push(
                    *shift_numbers.entry(shift).or_insert_with(|| push(&mut terms.shifts, shift)),
                );
            }
            let class = *class_numbers.entry(shifts).or_insert_with_key(|shifts| {
                push(&mut terms.classes, Class { shifts: shifts.clone(), ..Class::default() })
            });
            terms.phases.push(Phase { class, member: terms.classes[class].phases, taps });
            terms.classes[class].phases += 1;
        }
        terms.number_classes();
        terms
    }

    /// For each class, `start(channel, shift)` for each of its terms in so many source `channels`.
    pub(super) fn rows(
        &self,
        channels: usize,
        start: impl Fn(usize, usize) -> usize,
    ) -> Vec<Table> {
        let of_class = |class: &Class| {
            let mut starts = Vec::with_capacity(channels * class.shifts.len());
            for channel in 0..channels {
                starts.extend(class.shifts.iter().map(|&shift| start(channel, shift)));
            }
            starts.into_iter().collect()
        };
        self.classes.iter().map(of_class).collect()
    }

    fn number_classes(&mut self) {
        let mut phases = 0;
        let mut taps = 0;
        for class in &mut self.classes {
            class.phases_before = phases;
            class.taps_before = taps;
            phases += class.phases;
            taps += class.phases * class.shifts.len();
        }
    }
}

/// Returns the item's place.
fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}
