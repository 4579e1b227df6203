//! Average pools, resizing and padding by their definitions. It reads none of the kernels' tables.

use convkit_geometry::resample::{InterpolateMode, Line, PaddingMode, Resample, Sampling};

/// An input, an output that reads it, and the weight.
type Link = (usize, usize, f64);

pub(crate) fn compute(operator: &Resample, values: &[f64]) -> Vec<f64> {
    let [depth, height, width] =
        operator.geometry.lines().map(|line| links(&line, operator.transposed));
    let sources = operator.sources();
    let targets = operator.targets();
    let planes = operator.geometry.planes();
    let at = |size: [usize; 3], [plane, z, y, x]: [usize; 4]| {
        ((plane * size[0] + z) * size[1] + y) * size[2] + x
    };
    let mut result = vec![0.0; planes * targets.iter().product::<usize>()];
    for plane in 0..planes {
        for z in &depth {
            for y in &height {
                for x in &width {
                    let value = values[at(sources, [plane, z.0, y.0, x.0])];
                    result[at(targets, [plane, z.1, y.1, x.1])] += z.2 * y.2 * x.2 * value;
                }
            }
        }
    }
    result
}

/// With input and output swapped if `transposed`.
fn links(line: &Line, transposed: bool) -> Vec<Link> {
    let of_output = |output| {
        let link = move |(input, weight)| match transposed {
            false => (input, output, weight),
            true => (output, input, weight),
        };
        reads(line, output).into_iter().map(link)
    };
    (0..line.output).flat_map(of_output).collect()
}

fn reads(line: &Line, output: usize) -> Vec<(usize, f64)> {
    let Line { input: n, output: m, sampling } = *line;
    let mean = |inputs: Vec<usize>, divisor: usize| {
        inputs.into_iter().map(|input| (input, 1.0 / divisor as f64)).collect()
    };
    match sampling {
        Sampling::Resize { mode, align_corners, scale } => {
            resized(line, output as f64, mode, align_corners, scale)
        }
        Sampling::Adaptive => {
            let inputs = output * n / m..((output + 1) * n).div_ceil(m);
            mean(inputs.clone().collect(), inputs.len())
        }
        Sampling::Average { kernel, stride, padding: (before, after), counts_padding } => {
            let taps = (0..kernel).map(|tap| output * stride + tap);
            let padded = taps.filter(|&position| position < before + n + after);
            let inputs = padded.clone().filter_map(|position| position.checked_sub(before));
            let inputs: Vec<_> = inputs.filter(|&input| input < n).collect();
            let divisor = if counts_padding { padded.count() } else { inputs.len() };
            mean(inputs, divisor)
        }
        Sampling::Pad { mode, before } => mean(
            padded(mode, output as isize - before as isize, n as isize).into_iter().collect(),
            1,
        ),
    }
}

fn resized(
    line: &Line,
    output: f64,
    mode: InterpolateMode,
    align_corners: bool,
    scale: Option<f64>,
) -> Vec<(usize, f64)> {
    let [n, m] = [line.input, line.output].map(|len| len as f64);
    // The product comes first, so that a whole quotient is exact.
    let in_input = |position: f64| scale.map_or(position * n / m, |scale| position / scale);
    let position = match mode {
        InterpolateMode::Nearest => in_input(output).floor(),
        InterpolateMode::NearestExact => in_input(output + 0.5).floor(),
        _ if align_corners => output * (n - 1.0) / (m - 1.0).max(1.0),
        _ => in_input(output + 0.5) - 0.5,
    };
    let position = position.clamp(0.0, n - 1.0);
    let fraction = position.fract();
    vec![(position as usize, 1.0 - fraction), (position.ceil() as usize, fraction)]
}

fn padded(mode: PaddingMode, position: isize, len: isize) -> Option<usize> {
    let input = match mode {
        _ if (0..len).contains(&position) => position,
        PaddingMode::Reflect if position < 0 => -position,
        PaddingMode::Reflect => 2 * (len - 1) - position,
        PaddingMode::Replicate if position < 0 => 0,
        PaddingMode::Replicate => len - 1,
        PaddingMode::Circular => (position + len) % len,
        _ => return None,
    };
    Some(input as usize)
}
