//! The sparse operators as loops over a map's pairs.

use convkit_geometry::conv::Pass;
use convkit_geometry::sparse::{Map, Pool, Scale};

/// `[input row, tap, output row]`, in the order that decides a maximum's ties.
fn pairs(map: &Map) -> Vec<[usize; 3]> {
    let links = map.links();
    let pair = |row, pair: usize| [links.sources()[pair] as usize, links.taps()[pair].into(), row];
    (0..links.rows()).flat_map(|row| links.pairs(row).map(move |index| pair(row, index))).collect()
}

/// One pass of a convolution.
pub fn conv(
    map: &Map,
    channels: [usize; 2],
    pass: Pass,
    [a, b]: [&[f64]; 2],
    bias: Option<&[f64]>,
) -> Vec<f64> {
    let [inputs, outputs] = channels;
    let len = map.result_shape(channels, pass).iter().product();
    let mut result: Vec<f64> =
        (0..len).map(|at| bias.map_or(0.0, |bias| bias[at % outputs])).collect();
    for [source, tap, row] in pairs(map) {
        for input in 0..inputs {
            for output in 0..outputs {
                let x = source * inputs + input;
                let y = row * outputs + output;
                let w = (tap * inputs + input) * outputs + output;
                match pass {
                    Pass::Forward => result[y] += a[x] * b[w],
                    Pass::InputGrad => result[x] += a[y] * b[w],
                    Pass::WeightGrad => result[w] += a[x] * b[y],
                }
            }
        }
    }
    result
}

/// One pass of a pool, on values that are not NaN.
pub fn pool(map: &Map, channels: usize, pool: Pool, operands: &[&[f64]]) -> Vec<f64> {
    let pairs = pairs(map);
    let features = operands[0];
    let mut by_source = vec![0.0; map.input_rows()];
    let mut by_result = vec![0.0; map.output_rows()];
    for &[source, _, row] in &pairs {
        by_source[source] += 1.0;
        by_result[row] += 1.0;
    }
    let mut result = vec![0.0; pool.rows(map).1 * channels];
    let mut winners: Vec<Option<usize>> = vec![None; map.output_rows() * channels];
    for &[source, _, row] in &pairs {
        for channel in 0..channels {
            let x = source * channels + channel;
            let y = row * channels + channel;
            match pool {
                Pool::Sum(Scale::None) => result[y] += features[x],
                Pool::Sum(Scale::ByResult) => result[y] += features[x] / by_result[row],
                Pool::Sum(Scale::BySource) => result[y] += features[x] / by_source[source],
                _ if winners[y].is_none_or(|best| features[x] > features[best]) => {
                    winners[y] = Some(x)
                }
                _ => {}
            }
        }
    }
    for (y, x) in winners.into_iter().enumerate().filter_map(|(y, x)| Some((y, x?))) {
        match pool {
            Pool::Max => result[y] = features[x],
            _ => result[x] += operands[1][y],
        }
    }
    result
}
