//! Prints a hash of each kernel's outputs: `cargo bench -p convkit-cpu --bench fingerprints`.
//!
//! Compare them before and after a change that should keep every bit.

use convkit_cpu::{Context, Element, Isa, Plan};
use convkit_reference::fingerprint;
use convkit_reference::operands::{narrow, slices, widen};

fn print<T: Element>(isa: Isa) {
    let context = Context { isa, ..Context::current() };
    let label = format!("{} {}", isa.name(), std::any::type_name::<T>());
    fingerprint::print(&label, 400, true, |op, inputs| {
        let plan = Plan::<T>::new(op, &context).expect("no forced kernel");
        widen(plan.run(slices(&narrow(op, inputs, T::from_f64))))
    });
}

fn main() {
    for isa in Isa::available() {
        print::<f32>(isa);
        print::<f64>(isa);
    }
}
