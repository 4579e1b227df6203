//! The weight gradient.
//!
//! At each point it is a product over tiles. Threads first transform a round of tiles together,
//! then share out the points, so every sum has one owner and a fixed order.

use std::ops::Range;

use bytemuck::cast_slice;

use super::strip::{PointPitches, Strip};
use super::transforms::Group;
use super::{Unit, lines, panels, work};
use crate::index::{Matrix, Strided};
use crate::long_sums::LongSums;
use crate::microkernel::{PANEL_VECTORS, Panel, panel_product};
use crate::output::Output;
use crate::parallel::Workers;
use crate::parts::{even_part, parts};
use crate::scratch::Scratch;
use crate::simd::Simd;

/// The most tiles in one running sum.
const BLOCK: usize = 128;
/// The transformed images of one round: a part of L3.
const ROUND_BYTES: usize = 5 << 20;
/// With fewer tiles in a round, reading and writing the sums would dominate.
const FEWEST_TILES: usize = 32;
/// The sums at all points. More result channels than fit here transform the input again.
const SUMS_BYTES: usize = 16 << 20;

pub(super) fn run<S: Simd>(
    simd: S,
    group: Group,
    operands: [&[S::Elem]; 2],
    output: &Output<S::Elem>,
) {
    let tiling = group.tiling;
    let panels = panels::<S>(tiling.result.channels);
    let panel_bytes =
        tiling.points() * tiling.source.channels * PANEL_VECTORS * size_of::<S::Vector>();
    for panels in panels.chunks(even_part(panels.len(), SUMS_BYTES / panel_bytes)) {
        let (sums, pitches) = accumulate(simd, group, operands, panels);
        let sources = tiling.source.channels;
        let tasks: Vec<_> = (panels.iter().enumerate())
            .flat_map(|panel| parts(0..sources, 32).map(move |sources| (panel, sources)))
            .collect();
        let workers = Workers::for_work(work(tiling)).with_scratch(Strip::<S>::BYTES);
        workers.for_each_with(
            tasks.into_iter(),
            || Strip::new(simd, tiling.tiles),
            |strip, ((i, panel), part)| {
                for (column, vector) in panel.clone().enumerate() {
                    let points = &sums[i * sources * PANEL_VECTORS + column..];
                    group.contract_weights(strip, output, vector, part.clone(), points, pitches);
                }
            },
        );
    }
}

/// One unit of a round's transformed images.
enum Piece<'a> {
    Input { vector: usize },
    Grad { panel: &'a Range<usize> },
}

/// The sums as `[point][panel][source channel][vector]`.
fn accumulate<S: Simd>(
    simd: S,
    group: Group,
    [input, grad]: [&[S::Elem]; 2],
    panels: &[Range<usize>],
) -> (Scratch<S::Vector>, PointPitches) {
    let tiling = group.tiling;
    let sources = tiling.source.channels;
    let vectors = tiling.source.channels.div_ceil(S::LANES);
    let workers = Workers::for_work(work(tiling)).with_scratch(Strip::<S>::BYTES);

    let tile_bytes =
        tiling.points() * (vectors + panels.len() * PANEL_VECTORS) * size_of::<S::Vector>();
    let round = even_part(tiling.count(), (ROUND_BYTES / tile_bytes).max(FEWEST_TILES));
    let block = even_part(round, BLOCK);
    let input_unit = Unit::new(tiling, block, 1);
    let grad_unit = Unit::new(tiling, block, PANEL_VECTORS);
    let inputs_len = vectors * input_unit.len;
    let grads_len = panels.len() * grad_unit.len;
    let mut images = Scratch::<S::Vector>::new(round.div_ceil(block) * (inputs_len + grads_len));
    let channel_offsets = input_unit.channel_offsets::<S>(sources);

    let panel_sums = sources * PANEL_VECTORS;
    let pitches =
        PointPitches { point: ((panels.len() * sources) | 1) * PANEL_VECTORS, tile: PANEL_VECTORS };
    let mut sums = Scratch::new(tiling.points() * pitches.point);
    let mut long_sums: Vec<_> = (0..tiling.points()).map(|_| LongSums::<S::Elem>::new()).collect();

    for round in parts(0..tiling.count(), round) {
        let runs: Vec<_> =
            parts(round.clone(), block).map(|tiles| group.runs::<S>(tiles)).collect();
        let mut pieces = Vec::new();
        for (runs, units) in runs.iter().zip(images.chunks_mut(inputs_len + grads_len)) {
            let (inputs, grads) = units.split_at_mut(inputs_len);
            pieces.extend(
                grads
                    .chunks_mut(grad_unit.len)
                    .zip(panels)
                    .map(|(unit, panel)| (Piece::Grad { panel }, runs, unit)),
            );
            pieces.extend(
                inputs
                    .chunks_mut(input_unit.len)
                    .enumerate()
                    .map(|(vector, unit)| (Piece::Input { vector }, runs, unit)),
            );
        }
        workers.for_each_with(
            pieces.into_iter(),
            || Strip::new(simd, tiling.tiles),
            |strip, (piece, runs, unit)| match piece {
                Piece::Input { vector } => {
                    group.expand_image::<S, lines::Input>(
                        strip,
                        (&tiling.source, input),
                        vector,
                        runs,
                        unit,
                        input_unit.pitches,
                    );
                }
                Piece::Grad { panel } => {
                    for (column, vector) in panel.clone().enumerate() {
                        let image = (&tiling.result, grad);
                        let points = &mut unit[column..];
                        group.expand_image::<S, lines::OutputGrad>(
                            strip,
                            image,
                            vector,
                            runs,
                            points,
                            grad_unit.pitches,
                        );
                    }
                }
            },
        );

        let points = sums.chunks_mut(pitches.point).zip(&mut long_sums).enumerate();
        workers.for_each(points, |(point, (sums, long_sums))| {
            for (tiles, units) in
                parts(round.clone(), block).zip(images.chunks(inputs_len + grads_len))
            {
                let store = long_sums.next_run(sums);
                let (inputs, grads) = units.split_at(inputs_len);
                let data = cast_slice(&inputs[point * input_unit.pitches.point..]);
                let scalars = Matrix {
                    data,
                    outer: channel_offsets.all(),
                    depth: Strided { len: tiles.len(), step: S::LANES },
                };
                let rows = Strided { len: sources, step: PANEL_VECTORS };
                for ((panel, grads), sums) in
                    panels.iter().zip(grads.chunks(grad_unit.len)).zip(sums.chunks_mut(panel_sums))
                {
                    let grads = Panel {
                        data: &grads[point * grad_unit.pitches.point..],
                        pitch: PANEL_VECTORS,
                        width: panel.len(),
                    };
                    panel_product(simd, scalars, grads, sums, rows, store);
                }
            }
        });
    }
    for (long_sums, sums) in long_sums.into_iter().zip(sums.chunks_mut(pitches.point)) {
        long_sums.finish(sums);
    }
    (sums, pitches)
}
