//! The cache-sized buffers that a task works in.

use std::marker::PhantomData;
use std::ops::Range;

use super::blocking::Blocking;
use super::layout::{Band, Layout, Steps};
use crate::copy::gather;
use crate::float::Float;
use crate::narrowing::StoredRegion;
use crate::parts::parts;
use crate::prefetch::Prefetcher;
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::storage::Values;

/// One line for each channel, or each vector of channels, of a band.
pub(super) struct Lines<S: Simd, L> {
    values: Scratch<S::Elem>,
    pitch: usize,
    layout: PhantomData<L>,
}

impl<S: Simd, L: Layout<S>> Lines<S, L> {
    pub(super) fn new(blocking: &Blocking<S, L>, slots: usize) -> Self {
        let pitch = Self::pitch(slots);
        Self { values: Scratch::new(blocking.lines * pitch), pitch, layout: PhantomData }
    }

    /// The memory that [`Self::new`] takes.
    pub(super) fn bytes(blocking: &Blocking<S, L>, slots: usize) -> usize {
        blocking.lines * Self::pitch(slots) * size_of::<S::Elem>()
    }

    /// An odd number of cache lines spreads the lines over the cache's sets.
    fn pitch(slots: usize) -> usize {
        let cache_line = 64 / size_of::<S::Elem>();
        ((slots * L::WIDTH).div_ceil(cache_line) | 1) * cache_line
    }

    #[inline(always)]
    pub(super) fn lines(&self, band: &Band) -> impl Iterator<Item = &[S::Elem]> {
        self.values.chunks_exact(self.pitch).take(band.channels.len().div_ceil(L::WIDTH))
    }

    #[inline(always)]
    pub(super) fn lines_mut(&mut self, band: &Band) -> impl Iterator<Item = &mut [S::Elem]> {
        self.values.chunks_exact_mut(self.pitch).take(band.channels.len().div_ceil(L::WIDTH))
    }

    /// Fills the slots from `slot` on with `steps`, and with zero for those outside the item.
    pub(super) fn load(
        &mut self,
        simd: S,
        tensor: Values<S::Elem>,
        band: &Band,
        steps: Steps,
        slot: usize,
    ) {
        let inside = steps.within(band.len);
        self.clear(band, slot..slot + inside.start);
        self.clear(band, slot + inside.end..slot + steps.count);
        if !inside.is_empty() {
            let steps =
                Steps { first: steps.at(inside.start) as isize, count: inside.len(), ..steps };
            let lines = &mut self.values[(slot + inside.start) * L::WIDTH..];
            let pitch = self.pitch;
            simd.vectorize(
                #[inline(always)]
                || L::load(simd, tensor, band, steps, lines, pitch),
            );
        }
    }

    /// Writes the first slots to `steps`, and zero to those past the item's end. `region` holds the
    /// band from step `first` on.
    pub(super) fn store(
        &mut self,
        simd: S,
        band: &Band,
        steps: Steps,
        region: &mut StoredRegion<S::Elem>,
        first: usize,
    ) {
        self.clear(band, steps.within(band.len).end..steps.count);
        let steps = Steps { first: steps.first - first as isize, ..steps };
        let lines = &*self.values;
        let pitch = self.pitch;
        simd.vectorize(
            #[inline(always)]
            || L::store(simd, region, steps, lines, pitch),
        );
    }

    /// Moves `slots` to `slot`, which lies before them.
    fn shift(&mut self, simd: S, band: &Band, slots: Range<usize>, slot: usize) {
        let from = slots.start * L::WIDTH;
        let to = slot * L::WIDTH;
        let len = slots.len() * L::WIDTH;
        simd.vectorize(
            #[inline(always)]
            || {
                for line in self.lines_mut(band) {
                    for piece in parts(0..len, from - to) {
                        let (front, back) = line.split_at_mut(from + piece.start);
                        gather(simd, &mut front[to..][piece], back, 1);
                    }
                }
            },
        );
    }

    fn clear(&mut self, band: &Band, slots: Range<usize>) {
        if !slots.is_empty() {
            let elements = slots.start * L::WIDTH..slots.end * L::WIDTH;
            self.lines_mut(band).for_each(|line| line[elements.clone()].fill(S::Elem::ZERO));
        }
    }
}

/// For each line of a band, a vector for each of some taps and one for the bias.
pub(super) struct Parameters<'a, S: Simd> {
    taps: &'a [usize],
    vectors: Scratch<S::Vector>,
}

impl<'a, S: Simd> Parameters<'a, S> {
    pub(super) fn new(lines: usize, taps: &'a [usize]) -> Self {
        Self { taps, vectors: Scratch::new(lines * (taps.len() + 1)) }
    }

    /// The most memory that [`Self::new`] takes for a kernel of this many `taps`.
    pub(super) fn bytes(lines: usize, taps: usize) -> usize {
        lines * (taps + 1) * size_of::<S::Vector>()
    }

    /// For `lines` of these channels. `weight` has all the taps of each channel.
    pub(super) fn load<L: Layout<S>>(
        &mut self,
        simd: S,
        lines: impl Iterator<Item = Range<usize>>,
        weight: &[S::Elem],
        bias: Option<&[S::Elem]>,
        kernel: usize,
    ) {
        let taps = self.taps;
        let lines = lines.zip(self.vectors.chunks_mut(taps.len() + 1));
        simd.vectorize(
            #[inline(always)]
            || {
                for (channels, vectors) in lines {
                    for (tap, vector) in taps.iter().zip(&mut *vectors) {
                        *vector = L::spread(simd, channels.clone(), |channel| {
                            weight[channel * kernel + tap]
                        });
                    }
                    vectors[taps.len()] = L::spread(simd, channels, |channel| {
                        bias.map_or(S::Elem::ZERO, |bias| bias[channel])
                    });
                }
            },
        );
    }

    /// The weights and the bias of each line.
    #[inline(always)]
    pub(super) fn lines(&self) -> impl Iterator<Item = (&[S::Vector], S::Vector)> {
        let taps = self.taps.len();
        self.vectors.chunks_exact(taps + 1).map(move |vectors| (&vectors[..taps], vectors[taps]))
    }
}

/// A band's parameters and its staged input.
pub(super) struct Convolver<'a, S: Simd, L> {
    simd: S,
    blocking: &'a Blocking<S, L>,
    parameters: Parameters<'a, S>,
    pub input: Lines<S, L>,
    /// The item and the outputs that `input` is staged for.
    staged: Option<(usize, Range<isize>)>,
}

impl<'a, S: Simd, L: Layout<S>> Convolver<'a, S, L> {
    pub(super) fn new(blocking: &'a Blocking<S, L>) -> Self {
        let simd = blocking.simd;
        let parameters = Parameters::new(blocking.lines, &blocking.filter.taps);
        Self {
            simd,
            blocking,
            parameters,
            input: Lines::new(blocking, blocking.strips.len),
            staged: None,
        }
    }

    /// The memory that one takes.
    pub(super) fn bytes(blocking: &Blocking<S, L>) -> usize {
        Parameters::<S>::bytes(blocking.lines, blocking.geometry.time().kernel)
            + Lines::bytes(blocking, blocking.strips.len)
    }

    /// Turns to another band.
    pub(super) fn start(
        &mut self,
        channels: &Range<usize>,
        weight: &[S::Elem],
        bias: Option<&[S::Elem]>,
    ) {
        self.parameters.load::<L>(
            self.simd,
            parts(channels.clone(), L::WIDTH),
            weight,
            bias,
            self.blocking.geometry.time().kernel,
        );
        self.staged = None;
    }

    /// Stages what a run of `outputs` reads, up to a whole number of tiles, which it returns in steps.
    pub(super) fn stage(&mut self, input: Values<S::Elem>, band: &Band, outputs: Steps) -> usize {
        let stride = self.blocking.geometry.time().stride;
        let count = outputs.count.next_multiple_of(Blocking::<S, L>::TILE);
        let before =
            self.staged.replace((band.origin, outputs.first..outputs.first + count as isize));
        // The halo of the run before is the start of this one, and is nearer than the tensor.
        let before =
            before.filter(|(origin, run)| (*origin, run.end) == (band.origin, outputs.first));
        for strip in &self.blocking.strips.strips {
            let kept = before.as_ref().map_or(0, |(_, run)| {
                let halo = strip.slot + run.len();
                self.input.shift(self.simd, band, halo..halo + strip.halo, strip.slot);
                strip.halo
            });
            let first = (outputs.first + kept as isize) * stride as isize + strip.offset;
            let steps = Steps { first, stride, count: count + strip.halo - kept };
            self.input.load(self.simd, input, band, steps, strip.slot + kept);
        }
        count
    }

    /// Computes a run of at most a block of `outputs`, before any activation.
    pub(super) fn convolve(
        &mut self,
        input: Values<S::Elem>,
        band: &Band,
        outputs: Steps,
        results: &mut Lines<S, L>,
        ahead: &mut [Prefetcher],
    ) {
        let simd = self.simd;
        let len = self.stage(input, band, outputs) * L::WIDTH;
        let lines =
            self.input.lines(band).zip(self.parameters.lines()).zip(results.lines_mut(band));
        simd.vectorize(
            #[inline(always)]
            || {
                for ((line, parameters), results) in lines {
                    self.blocking.filter.apply(simd, line, parameters, &mut results[..len], ahead);
                }
            },
        );
    }
}
