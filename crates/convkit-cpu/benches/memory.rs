//! Times the kernels that memory bounds, beside a copy of as many bytes:
//! `cargo bench -p convkit-cpu --bench memory -- [FILTER]`.

use std::hint::black_box;
use std::time::Duration;

use convkit_cpu::{Isa, run};
use convkit_geometry::operator::Spec;
use convkit_reference::operands::{for_timing, slices};
use convkit_reference::ops::memory_bound_layers;
use convkit_reference::{Rng, median_ms};
use rayon::prelude::*;

/// Of several medians, since a busy neighbour slows memory for a while at a time.
fn least_ms(mut call: impl FnMut()) -> f64 {
    (0..6).map(|_| median_ms(Duration::from_millis(20), &mut call)).fold(f64::INFINITY, f64::min)
}

fn main() {
    let filter =
        std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let mut rng = Rng::with_seed(0);
    println!("ms of each pass, and of a copy, on {}", Isa::best().name());
    for (name, ops) in memory_bound_layers().into_iter().filter(|(name, _)| name.contains(&filter))
    {
        print!("{name:20}");
        for op in ops {
            let inputs = for_timing(&op, &mut rng);
            let ms = least_ms(|| drop(black_box(run(&op, slices(&inputs)))));
            let moved: usize =
                op.inputs().values().chain(op.outputs().values()).map(Spec::len).sum();
            print!("{ms:9.2}{:6.2}", copy_ms(moved / 2));
        }
        println!();
    }
}

fn copy_ms(len: usize) -> f64 {
    const CHUNK: usize = 1 << 16;
    let source = vec![1f32; len];
    let mut copy = vec![2f32; len];
    least_ms(|| {
        let chunks = black_box(&mut copy).par_chunks_mut(CHUNK).zip(source.par_chunks(CHUNK));
        chunks.for_each(|(copy, source)| copy.copy_from_slice(source));
    })
}
