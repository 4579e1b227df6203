//! The terms of every sum along one axis, in either direction.
//!
//! A *target* is an entry that is computed, and a *source* is one that is read. Forward, the targets
//! are the outputs. For the gradient they are the inputs, so that it gathers too.

use std::ops::Range;

use super::line::{Line, Sampling};

/// Before the input, beside it and after it: a padded axis holds an entry at most once in each.
const PADDED_PARTS: usize = 3;

/// Neighbouring sources of one target.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    /// The first source.
    pub first: u32,
    /// The number of sources, which may be 0.
    pub count: u32,
    /// Where the first one's weight is in [`Table::weights`].
    pub weight: u32,
}

impl Span {
    fn new(sources: Range<usize>, weight: usize) -> Self {
        Self { first: sources.start as u32, count: sources.len() as u32, weight: weight as u32 }
    }

    /// The sources.
    #[inline]
    pub fn sources(self) -> Range<usize> {
        self.first as usize..self.first as usize + self.count as usize
    }
}

/// Its size follows the axis's length, however many terms a sum has.
#[derive(Clone, Debug)]
pub struct Table<W = f64> {
    /// Those of each target in turn.
    pub spans: Vec<Span>,
    /// The same for every target.
    pub spans_per_target: usize,
    /// What the spans point to.
    pub weights: Vec<W>,
    /// From one source's weight to the next one's: 0 if a span has one weight, or else 1.
    pub weight_step: usize,
}

impl Table {
    /// Of `line`, or of its transpose.
    pub fn new(line: &Line, transposed: bool) -> Self {
        match (transposed, line.sampling) {
            (false, _) => Self::forward(line),
            (true, Sampling::Pad { before, .. }) if line.turns_back() => Self::unpad(line, before),
            (true, _) => Self::backward(line),
        }
    }

    /// A bound on the number of spans, and one on the number of weights.
    pub fn most_entries(line: &Line, transposed: bool) -> [usize; 2] {
        let parts = if line.turns_back() { PADDED_PARTS } else { 1 };
        let spans = if transposed { parts * line.input } else { line.output };
        [spans, line.output * (1 + usize::from(line.is_linear()))]
    }

    /// With weights of another type.
    pub fn convert<W>(self, weight: impl Fn(f64) -> W) -> Table<W> {
        let Self { spans, spans_per_target, weights, weight_step } = self;
        let weights = weights.iter().copied().map(weight).collect();
        Table { spans, spans_per_target, weights, weight_step }
    }

    fn empty(line: &Line, transposed: bool) -> Self {
        let [spans, weights] = Self::most_entries(line, transposed);
        Self {
            spans: Vec::with_capacity(spans),
            spans_per_target: 1,
            weights: Vec::with_capacity(weights),
            weight_step: usize::from(transposed || line.is_linear()),
        }
    }

    fn forward(line: &Line) -> Self {
        let mut table = Self::empty(line, false);
        for reads in (0..line.output).map(|output| line.reads(output)) {
            table.spans.push(Span::new(reads.inputs, table.weights.len()));
            table.weights.extend(&reads.weights[..=table.weight_step]);
        }
        table
    }

    /// The outputs that read an input are neighbours, and move on as the input does.
    fn backward(line: &Line) -> Self {
        let mut table = Self::empty(line, true);
        if !line.is_linear() {
            table.weights.extend((0..line.output).map(|output| line.reads(output).weights[0]));
        }
        let mut readers = 0..0;
        for input in 0..line.input {
            while readers.end < line.output && line.reads(readers.end).inputs.start <= input {
                readers.end += 1;
            }
            while !readers.is_empty() && line.reads(readers.start).inputs.end <= input {
                readers.start += 1;
            }
            if line.is_linear() {
                table.spans.push(Span::new(readers.clone(), table.weights.len()));
                let reads = readers.clone().map(|output| line.reads(output));
                table.weights.extend(reads.map(|reads| reads.weights[input - reads.inputs.start]));
            } else {
                table.spans.push(Span::new(readers.clone(), readers.start));
            }
        }
        table
    }

    /// Each input gets its own place in the padded axis, and its mirror images or repeats.
    fn unpad(line: &Line, before: usize) -> Self {
        let mut spans = vec![Span::default(); PADDED_PARTS * line.input];
        for output in 0..line.output {
            let part = usize::from(output >= before) + usize::from(output >= before + line.input);
            let input = line.reads(output).inputs.start;
            spans[PADDED_PARTS * input + part] = Span::new(output..output + 1, 0);
        }
        Self { spans, spans_per_target: PADDED_PARTS, weights: vec![1.0], weight_step: 0 }
    }
}

impl<W: Copy> Table<W> {
    /// The number of targets.
    pub fn targets(&self) -> usize {
        self.spans.len() / self.spans_per_target
    }

    /// The spans of some neighbouring targets.
    #[inline]
    pub fn spans_of(&self, targets: Range<usize>) -> &[Span] {
        &self.spans[targets.start * self.spans_per_target..targets.end * self.spans_per_target]
    }

    /// The weight of one of the sources of `span`.
    #[inline]
    pub fn weight(&self, span: Span, source: usize) -> W {
        self.weights[span.weight as usize + (source - span.first as usize) * self.weight_step]
    }

    /// Each source of `target`, and its weight.
    #[inline]
    pub fn terms(&self, target: usize) -> impl Iterator<Item = (usize, W)> {
        let of_span = move |&span: &Span| {
            span.sources().map(move |source| (source, self.weight(span, source)))
        };
        self.spans_of(target..target + 1).iter().flat_map(of_span)
    }
}
